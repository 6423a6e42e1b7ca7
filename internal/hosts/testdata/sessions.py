"""Makes two ONNX Runtime sessions, with two pool threads and with none, and runs both."""
import numpy
import onnxruntime
from onnxruntime.datasets import get_example


def options(threads):
    chosen = onnxruntime.SessionOptions()
    chosen.intra_op_num_threads = threads
    return chosen


pooled = onnxruntime.InferenceSession(get_example("mul_1.onnx"), options(3))
plain = onnxruntime.InferenceSession(get_example("mul_1.onnx"), options(1))
for session in pooled, plain:
    print(session.run(None, {"X": numpy.ones((3, 2), numpy.float32)})[0].sum())
del session, pooled
