// The operators without a rule, and why. The table of operators in the manual quotes these.
#include "train/gradient_rule.h"

namespace weft::train {
namespace {

constexpr GradientRule kRules[] = {
    {.ops = "Floor Ceil Round Sign Hardmax MelWeightMatrix ai.onnx.ml.Binarizer ai.onnx.ml.LabelEncoder "
            "ai.onnx.ml.OneHotEncoder ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier "
            "ai.onnx.ml.TreeEnsembleRegressor",
     .zero = "it is piecewise constant"},
    {.ops = "Bernoulli Multinomial", .zero = "its draws are discrete"},
    {.ops = "Shape Size EyeLike RandomNormalLike RandomUniformLike SequenceLength OptionalHasElement",
     .zero = "it reads no elements"},
    {.ops = "Equal Greater GreaterOrEqual Less LessOrEqual IsInf IsNaN ArgMax ArgMin NonZero NonMaxSuppression "
            "com.microsoft.MurmurHash3 weftnn.Sample",
     .zero = "it gives no floats"},
    {.ops =
         "Constant ConstantOfShape RandomNormal RandomUniform BlackmanWindow HammingWindow HannWindow And Or Xor Not "
         "BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor ConvInteger MatMulInteger SequenceEmpty StringConcat "
         "StringNormalizer StringSplit TfIdfVectorizer RegexFullMatch ai.onnx.ml.CategoryMapper "
         "com.microsoft.Tokenizer",
     .zero = "it takes no floats"},
    // Rounding has a slope of zero, but whoever trains through it expects to learn something.
    {.ops = "QuantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul com.microsoft.QuantizeLinear "
            "com.microsoft.DynamicQuantizeMatMul com.microsoft.QGemm com.microsoft.QLinearAdd "
            "com.microsoft.QLinearAveragePool com.microsoft.QLinearConcat com.microsoft.QLinearConv "
            "com.microsoft.QLinearGlobalAveragePool com.microsoft.QLinearLeakyRelu com.microsoft.QLinearMul "
            "com.microsoft.QLinearSigmoid com.microsoft.QLinearSoftmax com.microsoft.QLinearWhere",
     .refused = "it rounds to integers"},
    {.ops = "com.microsoft.MatMulIntegerToFloat com.microsoft.GatherBlockQuantized "
            "com.microsoft.QEmbedLayerNormalization",
     .refused = "it belongs to a quantised model, whose scales are not trained"},
    {.ops = "BitCast", .refused = "it reinterprets bits"},
    {.ops = "MaxRoiPool", .refused = "it does not say where its maxima are"},
    {.ops = "SequenceAt SequenceConstruct SequenceErase SequenceInsert SequenceMap SplitToSequence ConcatFromSequence "
            "Optional OptionalGetElement ai.onnx.ml.CastMap ai.onnx.ml.DictVectorizer ai.onnx.ml.ZipMap",
     .refused = "only tensors have gradients, not sequences, maps or optionals"},
    {.ops = "ai.onnx.ml.FeatureVectorizer ai.onnx.ml.Imputer ai.onnx.ml.LinearClassifier ai.onnx.ml.LinearRegressor "
            "ai.onnx.ml.Normalizer ai.onnx.ml.Scaler ai.onnx.ml.SVMClassifier ai.onnx.ml.SVMRegressor",
     .refused = "it belongs to a classical model, whose parameters are attributes"},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
