"""A sum of decision trees as an ONNX graph, the export format of both rankers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnx import TensorProto, helper

IR_VERSION = 8


@dataclass(frozen=True)
class Leaf:
    score: float


@dataclass(frozen=True)
class Branch:
    feature_index: int
    threshold: float
    left_child: int
    """Index of the next node if the feature is at most `threshold`."""

    right_child: int
    gain: float
    """The reduction in training loss from this split."""


Tree = Sequence[Branch | Leaf]
UNUSED_BRANCH = Branch(0, 0.0, 0, 0, 0.0)
"""ONNX requires the branch attributes for leaves too."""


def build_tree_graph(trees: Sequence[Tree], feature_count: int) -> bytes:
    tree_ids = [tree_id for tree_id, tree in enumerate(trees) for _ in tree]
    node_ids = [node_id for tree in trees for node_id in range(len(tree))]
    nodes = [node for tree in trees for node in tree]
    branches = [node if isinstance(node, Branch) else UNUSED_BRANCH for node in nodes]
    leaves = {index: node for index, node in enumerate(nodes) if isinstance(node, Leaf)}
    ensemble = helper.make_node(
        'TreeEnsembleRegressor',
        ['descriptors'],
        ['scores'],
        domain='ai.onnx.ml',
        n_targets=1,
        nodes_treeids=tree_ids,
        nodes_nodeids=node_ids,
        nodes_modes=['LEAF' if isinstance(node, Leaf) else 'BRANCH_LEQ' for node in nodes],
        nodes_featureids=[branch.feature_index for branch in branches],
        nodes_values=[branch.threshold for branch in branches],
        nodes_truenodeids=[branch.left_child for branch in branches],
        nodes_falsenodeids=[branch.right_child for branch in branches],
        target_treeids=[tree_ids[index] for index in leaves],
        target_nodeids=[node_ids[index] for index in leaves],
        target_weights=[leaf.score for leaf in leaves.values()],
        target_ids=[0] * len(leaves),
    )
    inputs = helper.make_tensor_value_info('descriptors', TensorProto.FLOAT, [None, feature_count])
    outputs = helper.make_tensor_value_info('scores', TensorProto.FLOAT, [None, 1])
    model = helper.make_model(
        helper.make_graph([ensemble], 'ranker', [inputs], [outputs]),
        opset_imports=[helper.make_opsetid('', 17), helper.make_opsetid('ai.onnx.ml', 3)],
        ir_version=IR_VERSION,
    )
    return model.SerializeToString()
