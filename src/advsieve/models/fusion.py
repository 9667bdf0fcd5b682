"""A traced network, rewritten to run on fused convolutions."""

import operator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from advsieve.memory import ROW_MULTIPLE
from advsieve.models.fused_convolution import FusedConvolution
from advsieve.models.outputs import as_logits
from advsieve.models.tape import Tape, Taped

RELUS = {nn.ReLU, torch.relu, torch.relu_, functional.relu, "relu", "relu_"}
SUMS = {operator.add, torch.add, "add", "add_"}


def is_plain(layer: nn.Conv2d) -> bool:
    """Say whether `layer` is torch's own convolution, padded with a number of zeros."""
    return type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


class FusedNetwork:
    """A network on the CPU in which each convolution takes in the sum and the ReLU that follow it.

    Args:
        network: Frozen and traced. It is rewritten in place.
        original: The model that it was copied from, for second derivatives.
        dtype: What the convolutions hand on. Each computes in the type of its weights.
        gradient_dtype: What their backward passes compute in.

    Raises:
        TypeError: If the network would not gain by it.
    """

    def __init__(
        self, network: fx.GraphModule, original: nn.Module, dtype: torch.dtype, gradient_dtype: torch.dtype
    ) -> None:
        self.network, self.original, self.dtype, self.gradient_dtype = (
            network,
            original,
            dtype,
            gradient_dtype,
        )
        self.layers: list[FusedConvolution] = []
        self.least_rows = ROW_MULTIPLE
        graph = network.graph
        for node in graph.nodes:
            if self._operation(node) is nn.Identity:
                node.replace_all_uses_with(node.args[0])
                graph.erase_node(node)
        with graph.inserting_before():
            convolve = graph.placeholder("fused_convolve")
        for node in list(graph.find_nodes(op="call_module")):
            layer = network.get_submodule(node.target)
            if isinstance(layer, nn.Conv2d) and is_plain(layer):
                self._fuse(node, layer, convolve)
        # Autograd would walk back along all the earlier sums of a residual stream, for each convolution.
        if not self.layers or any(map(self._is_sum, graph.nodes)):
            raise TypeError("The network has no convolution, or a sum that does not follow one.")
        network.delete_all_unused_submodules()
        network.recompile()

    def __call__(self, images: Tensor) -> Tensor:
        """Return float32 logits, differentiable in `images`."""
        if images.requires_grad and torch.is_grad_enabled():
            logits: Tensor = Taped.apply(images, self._run, self._run_unfused, self.least_rows)
            return logits
        with torch.no_grad():
            return self._run(Tape(), images)

    def _run_unfused(self, images: Tensor) -> Tensor:
        return as_logits(self.original(images.clone())).float()

    def _run(self, tape: Tape, images: Tensor) -> Tensor:
        def convolve(index: int, *inputs: Tensor) -> Tensor:
            return tape.convolve(self.layers[index], *inputs)

        with torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            return as_logits(
                self.network(convolve, images.contiguous(memory_format=torch.channels_last))
            ).float()

    def _fuse(self, node: fx.Node, layer: nn.Conv2d, convolve: fx.Node) -> None:
        chain, inputs = [node], node.all_input_nodes
        if len(node.users) == 1 and self._is_sum(after := next(iter(node.users))):
            inputs += [other for other in after.all_input_nodes if other is not node]
            chain.append(after)
        if (
            relu := len(chain[-1].users) == 1
            and self._operation(after := next(iter(chain[-1].users))) in RELUS
        ):
            chain.append(after)
        graph = self.network.graph
        with graph.inserting_after(chain[-1]):
            chain[-1].replace_all_uses_with(
                graph.call_method("__call__", (convolve, len(self.layers), *inputs))
            )
        for replaced in reversed(chain):
            graph.erase_node(replaced)
        self.layers.append(FusedConvolution(layer, relu, self.dtype, self.gradient_dtype))

    def _operation(self, node: fx.Node) -> Any:
        if node.op == "call_module":
            return type(self.network.get_submodule(str(node.target)))
        return node.target if node.op in ("call_function", "call_method") else None

    def _is_sum(self, node: fx.Node) -> bool:
        return self._operation(node) in SUMS and len(node.all_input_nodes) == 2 and not node.kwargs
