"""Small ONNX graphs that imitate the inputs and outputs of published networks."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_graph(path, nodes, shape, outputs=('depth',), constants=(), dtype=TensorProto.FLOAT):
    graph = helper.make_graph(
        nodes,
        'test_graph',
        [helper.make_tensor_value_info('image', dtype, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in dict(constants).items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid('', 17)], ir_version=8), path
    )
    return path


def write_channel_graph(path, shape=(1, 3, 'h', 'w'), scale=1.0, offset=0.0, sky=False, **options):
    """Write a graph with depth = channel 0 * `scale` + `offset`, and sky = channel 1."""
    axis = len(shape) - (1 if shape[-1] == 3 else 3)
    nodes = [
        helper.make_node('Cast', ['image'], ['float'], to=TensorProto.FLOAT),
        helper.make_node('Gather', ['float', 'first'], ['plane'], axis=axis),
        helper.make_node('Mul', ['plane', 'scale'], ['scaled']),
        helper.make_node('Add', ['scaled', 'offset'], ['depth']),
        helper.make_node('Gather', ['float', 'second'], ['sky'], axis=axis),
    ]
    constants = {
        'first': [0],
        'second': [1],
        'scale': np.float32(scale),
        'offset': np.float32(offset),
    }
    outputs = ('sky', 'depth') if sky else ('depth',)
    return write_graph(path, nodes, shape, outputs, constants, **options)
