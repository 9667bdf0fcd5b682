"""A program from `torch.export` as an ordinary module: any batch size, any device, and layers to read."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import Dim, ExportedProgram

from advsieve.errors import require
from advsieve.models.outputs import as_logits


class LayerOutput(nn.Identity):
    """Holds a layer's weights, and passes its output on, so that a hook on that name works as it did.

    Args:
        kind: the name of the layer's own class.
    """

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind


def mark_layers(flat: fx.GraphModule) -> None:
    """Exporting inlines all layers. Give each one back a call, after the last of its operations."""
    ends = {
        path: (node, kind)
        for node in flat.graph.nodes
        if node.op == "call_function" and isinstance(node.meta.get("val"), Tensor)
        for path, kind in node.meta.get("nn_module_stack", {}).values()
        if path
    }
    holders = dict(flat.named_modules())
    for path, (node, kind) in ends.items():
        layer = LayerOutput(kind.rpartition(".")[2])
        if path in holders:
            vars(layer).update(vars(holders[path]))
        flat.add_submodule(path, layer)
        with flat.graph.inserting_after(node):
            flat.graph.call_module(path, (node,))


def follow_device(graph: fx.Graph, images: fx.Node) -> None:
    """Replace the device that the program was exported on by that of its input."""
    with graph.inserting_after(images):
        device = graph.call_function(getattr, (images, "device"))
    for node in list(graph.nodes):
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            graph.erase_node(node)
        else:
            node.args, node.kwargs = fx.node.map_aggregate(
                (node.args, node.kwargs), lambda each: device if isinstance(each, torch.device) else each
            )


class ExportedModel(nn.Module):
    """Its layers and weights have the names that they had before the export.

    Args:
        program: from one batch of images to their logits.
    """

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        unlifted = program.module(check_guards=False)
        unlifted.graph.set_codegen(fx.graph.CodeGen())  # Plain arguments, even if the images went by keyword.
        inputs = unlifted.graph.find_nodes(op="placeholder")
        example = inputs[0].meta.get("val") if len(inputs) == 1 else None
        require(
            getattr(example, "ndim", None) == 4,
            "The exported model must take one argument, a batch of images N x C x H x W. Export it so.",
        )
        rows, *shape = (side if isinstance(side, int) else None for side in inputs[0].meta["val"].shape)
        self.input_shape: tuple[int | None, ...] = tuple(shape)
        """The channels, height and width that it was exported for: None where any will do."""
        flat = fx.GraphModule(unlifted, unlifted.graph)
        mark_layers(flat)
        follow_device(flat.graph, inputs[0])
        flat.recompile()
        self._modules, self._parameters, self._buffers = flat._modules, flat._parameters, flat._buffers
        self.program: Callable[..., Any] = type(flat).forward
        structure = program.call_spec.out_spec
        # In a function, which copies of the model share: torch warns when the structure itself is copied.
        self.restructure: Callable[..., Any] = lambda outputs: structure.unflatten(outputs)
        self.fixed_rows = rows if rows and not self.takes_any_batch(rows) else None

    def takes_any_batch(self, rows: int) -> bool:
        """Most convolutional networks do, whatever was declared. A transformer has `rows` in its reshapes."""
        if None in self.input_shape:
            return False
        shape = [3 * rows, *filter(None, self.input_shape)]
        noise = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        noise = noise.to(next(self.parameters(), noise).device)
        with torch.no_grad():
            expected = self.in_parts(noise, rows)
            try:
                found = self.at_once(noise)
            except RuntimeError:
                return False
        return found.shape == expected.shape and bool((found - expected).norm() <= 1e-4 * expected.norm())

    def at_once(self, images: Tensor) -> Tensor:
        return as_logits(self.restructure(self.program(self, images)))

    def in_parts(self, images: Tensor, rows: int) -> Tensor:
        padded = torch.cat([images, images.new_zeros(-len(images) % rows, *images.shape[1:])])
        return torch.cat([self.at_once(part) for part in padded.split(rows)])[: len(images)]

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits of any number of `images`."""
        sides = zip(self.input_shape, images.shape[1:], strict=True)
        if any(own not in (None, given) for own, given in sides):
            raise RuntimeError(f"It was exported for images of the shape {self.input_shape}.")
        return self.in_parts(images, self.fixed_rows) if self.fixed_rows else self.at_once(images)


def export(model: nn.Module, shape: tuple[int, int, int]) -> ExportedProgram:
    """Return `model`, which is on the CPU, as a program for any number of images of `shape`."""
    return torch.export.export(model, (torch.zeros(2, *shape),), dynamic_shapes=({0: Dim.AUTO},))
