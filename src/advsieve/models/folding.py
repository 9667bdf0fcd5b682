"""Batch normalisation folded into the convolution before it, where that is the same function."""

from collections import Counter

from torch import fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


def fold_batch_norm(model: nn.Module) -> nn.Module:
    """Return the eval-mode `model`, traced and without its foldable batch norms. It shares all other layers.

    A model without convolutions, with hooks, or whose control flow depends on its input comes back as it is.
    """
    if any(map(has_hooks, model.modules())):
        return model
    if not any(type(module) is nn.Conv2d for module in model.modules()):
        return model
    try:
        traced = fx.symbolic_trace(model)
    except Exception:  # Tracing runs the user's code on stand-ins, which can fail in any way.
        return model

    # A layer that is called twice, or whose weights are read directly, must keep its weights.
    uses = Counter(
        node.target if node.op == "call_module" else node.target.rpartition(".")[0]
        for node in traced.graph.nodes
        if node.op in ("call_module", "get_attr")
    )
    for node in traced.graph.find_nodes(op="call_module"):
        norm = traced.get_submodule(node.target)
        if type(norm) is not nn.BatchNorm2d or norm.training or norm.running_mean is None:
            continue
        (source,) = node.all_input_nodes
        if source.op != "call_module" or len(source.users) > 1 or uses[source.target] > 1:
            continue
        convolution = traced.get_submodule(source.target)
        if type(convolution) is nn.Conv2d:
            traced.set_submodule(source.target, fuse_conv_bn_eval(convolution, norm))
            node.replace_all_uses_with(source)
            traced.graph.erase_node(node)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced
