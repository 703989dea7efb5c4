"""scikit-learn's two photographs, as the input of an image model."""

import torch
from sklearn.datasets import load_sample_images
from torchvision.transforms import functional


def photographs(size: int = 224) -> torch.Tensor:
    images = torch.stack([functional.to_tensor(image.copy()) for image in load_sample_images().images])
    images = functional.center_crop(functional.resize(images, [size * 256 // 224]), [size, size])
    return functional.normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
