// Compiles shaders. Models on one device share them.

/** From the build: the files of src/gpu/shaders, by name. */
declare const SHADER_FILES: Record<string, string>;

const COMPUTE_STAGE = 4;
/** kParameterBytes of src/gpu/host.h. */
export const PARAMETER_BYTES = 512;

/** A Shader of src/gpu/host.h. */
export interface Shader {
  id: number;
  declarations: string;
  files: string;
  inputs: number;
  outputs: number;
}

export interface Pipeline {
  layout: GPUBindGroupLayout;
  /** Set once `ready` has resolved. */
  compiled?: GPUComputePipeline;
  ready: Promise<unknown>;
}

const caches = new WeakMap<GPUDevice, Map<string, Pipeline>>();

function layoutOf(device: GPUDevice, { inputs, outputs }: Shader): GPUBindGroupLayout {
  const buffers: GPUBufferBindingLayout[] = [
    { type: 'uniform', hasDynamicOffset: true, minBindingSize: PARAMETER_BYTES },
    ...Array(inputs).fill({ type: 'read-only-storage' }),
    ...Array(outputs).fill({ type: 'storage' }),
  ];
  const entries = buffers.map((buffer, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer }));
  return device.createBindGroupLayout({ entries });
}

/** Starts compiling, unless that has been done. One that fails is tried again the next time. */
export function pipelineOf(device: GPUDevice, shader: Shader): Pipeline {
  const cache = caches.get(device) ?? new Map<string, Pipeline>();
  caches.set(device, cache);
  const key = `${shader.files}\n${shader.declarations}`;
  const known = cache.get(key);
  if (known) return known;

  const label = shader.files;
  const code = [shader.declarations, ...label.split(' ').map((name) => SHADER_FILES[name])].join('\n');
  const layout = layoutOf(device, shader);
  // An error here is for the runs that need this shader, and no other.
  device.pushErrorScope('validation');
  const compiling = device.createComputePipelineAsync({
    label,
    layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
    compute: { module: device.createShaderModule({ label, code }) },
  });
  const ready = Promise.allSettled([compiling, device.popErrorScope()]).then(async ([, complaint]) => {
    if (complaint.status === 'fulfilled' && complaint.value) throw new Error(complaint.value.message);
    pipeline.compiled = await compiling;
  });
  const pipeline: Pipeline = { layout, ready };
  pipeline.ready.catch(() => cache.delete(key));
  cache.set(key, pipeline);
  return pipeline;
}
