"""A second device, `fake:0`, simulated on the CPU. An import cannot be undone, so it needs its own process.

It has CUDA's rules about mixing devices, and rounds the inputs of float32 convolutions and matrix products to
TF32 whenever torch's settings would let an Ampere GPU do so. `waits` counts the operations at which CUDA
would make the host wait. It has no kernels, streams or memory of its own, and shares the CPU's generator.
"""

from collections import Counter

import numpy as np
import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
waits = Counter()

INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
COPIES = {aten.copy_, aten._to_copy, aten.to, aten.type_as, aten._has_compatible_shallow_copy_type}
READ_VALUES = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select, aten._unique2}
PRODUCTS = {aten.mm: (0, 1), aten.bmm: (0, 1), aten.addmm: (1, 2), aten.baddbmm: (1, 2)}
CONVOLUTIONS = {aten.convolution: (0, 1), aten.convolution_backward: (0, 1, 2)}


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def manual_seed(self, seed):
        torch.default_generator.manual_seed(seed)


backend_registration._setup_privateuseone_for_python_backend("fake", Backend())
DEVICE, CPU = torch.device("fake", 0), torch.device("cpu")
torch.autograd.set_multithreading_enabled(False)


class DeviceTensor(torch.Tensor):
    """Says that it is on `DEVICE`, and keeps its values in `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        with torch.inference_mode(host.is_inference()):
            layout = host.shape, host.stride(), host.storage_offset()
            self = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=DEVICE)
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})

    def __repr__(self):
        return f"DeviceTensor({self.host!r})"

    def __format__(self, spec):
        return format(self.item() if self.ndim == 0 else self.host, spec)

    def __deepcopy__(self, memo):
        copy = DeviceTensor(self.host.clone()).requires_grad_(self.requires_grad)
        vars(copy).update(vars(self) | {"host": copy.host})
        return memo.setdefault(id(self), copy)

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def __getitem__(self, index):
        return super().__getitem__(tensor_indices(index))

    def __setitem__(self, index, value):
        is_number = isinstance(value, int | float)
        super().__setitem__(tensor_indices(index), as_tensor(value, self.dtype) if is_number else value)

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {DEVICE} device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    def new_tensor(self, data, **options):
        return torch.tensor(data, **{"dtype": self.dtype, "device": DEVICE} | options)

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, value):
        torch.Tensor.data.__set__(self, value)
        self.host = value.host


def on_device(value):
    return isinstance(value, DeviceTensor)


def tensor_indices(index):
    """Torch would build these on the device with dispatch switched off."""
    if isinstance(index, tuple):
        return tuple(map(tensor_indices, index))
    return as_tensor(index) if isinstance(index, list | np.ndarray) else index


def tensors_in(values):
    for value in values:
        if isinstance(value, list | tuple):
            yield from tensors_in(value)
        elif isinstance(value, torch.Tensor):
            yield value


def mapped(function, value):
    if type(value) in (list, tuple):
        return type(value)(mapped(function, each) for each in value)
    return function(value)


def refuse_as_cuda_would(operator, args, kwargs):
    family, operands = operator.overloadpacket, [args, list(kwargs.values())]
    if family in COPIES:
        return
    if family in INDEXING:
        if not on_device(args[0]) and any(map(on_device, args[1])):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor")
        operands = [args[0], args[2:]]
    tensors = list(tensors_in(operands))
    strays = [tensor for tensor in tensors if not on_device(tensor)]
    if 0 < len(strays) < len(tensors):
        # A single number on the CPU may be read, as a Python number may.
        is_written = operator._schema.is_mutable and any(args[0] is stray for stray in strays)
        if is_written or family in (aten.cat, aten.stack) or any(stray.ndim for stray in strays):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operator} got two")
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'fake' device type for generator but found 'cpu'")
    if family in PRODUCTS and not (args[1].is_floating_point() or args[1].is_complex()):
        raise RuntimeError(f"{operator} is not implemented for {args[1].dtype} on CUDA")
    if "_fused_" in operator.name():
        for group in zip(*(each for each in args[:4] if isinstance(each, list) and each), strict=True):
            strides = {tuple(np.array(each.stride())[np.array(each.shape) > 1]) for each in group}
            if len(strides) > 1:
                raise RuntimeError("params, grads and state must have same dtype, device, and layout")


def makes_host_wait(family, args, kwargs, ends_on_device):
    """Reading values does, and so do a mask as an index and a blocking copy in either direction."""
    if family in INDEXING:
        indices = list(tensors_in(args[1]))
        return any(index.dtype == torch.bool or not on_device(index) for index in indices)
    if family is aten.copy_:
        return on_device(args[0]) != on_device(args[1]) and args[1].ndim > 0
    if family in (aten._to_copy, aten.to):
        return on_device(args[0]) != ends_on_device and not kwargs.get("non_blocking")
    return family in READ_VALUES


def as_tf32(tensor):
    """Round to the 10 bits of mantissa that TF32 keeps."""
    if tensor.dtype != torch.float32:
        return tensor
    return ((tensor.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def tf32_operands(family):
    if family in PRODUCTS and torch.backends.cuda.matmul.fp32_precision == "tf32":
        return PRODUCTS[family]
    if family in CONVOLUTIONS and torch.backends.cudnn.conv.fp32_precision == "tf32":
        return CONVOLUTIONS[family]
    return ()


def dispatch(operator, args, kwargs):
    given = {id(each.host): each for each in tensors_in([args, list(kwargs.values())]) if on_device(each)}
    asked = kwargs.get("device") or next((each for each in args if isinstance(each, torch.device)), None)
    ends_on_device = asked.type == DEVICE.type if asked is not None else bool(given)
    if not given and not ends_on_device:
        return operator(*args, **kwargs)
    refuse_as_cuda_would(operator, args, kwargs)
    family, mutates = operator.overloadpacket, operator._schema.is_mutable
    if makes_host_wait(family, args, kwargs, ends_on_device):
        waits[str(family)] += 1

    def to_host(value):
        return value.host if on_device(value) else CPU if isinstance(value, torch.device) else value

    def to_device(value):
        if not isinstance(value, torch.Tensor) or not ends_on_device:
            return value
        return given[id(value)] if mutates and id(value) in given else DeviceTensor(value)

    plain = mapped(to_host, list(args))
    for place in tf32_operands(family):
        plain[place] = as_tf32(plain[place])
    result = operator(*plain, **{name: mapped(to_host, value) for name, value in kwargs.items()})
    for tensor in given.values() if mutates else ():
        if (tensor.shape, tensor.stride()) != (tensor.host.shape, tensor.host.stride()):  # It was resized.
            torch.Tensor.data.__set__(tensor, DeviceTensor(tensor.host))
    return args[0] if family is aten.copy_ else mapped(to_device, result)


class Everywhere(TorchDispatchMode):
    """Also catches the operators that make a tensor on the device out of none."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


def by_way_of_cpu(make):
    """Torch moves Python's data to a device with dispatch switched off, so they go to the CPU first."""

    def made(data, dtype=None, *, device=None, requires_grad=False):
        if on_device(data):
            tensor = data.to(device or DEVICE, dtype)
        else:
            tensor = make(data, dtype=dtype).to(device or CPU)
        return tensor.requires_grad_() if requires_grad else tensor

    return made


def in_bfloat16(operator):
    def cast(value):
        return value.bfloat16() if isinstance(value, torch.Tensor) else value

    def run(*args, **kwargs):
        with torch.autocast(DEVICE.type, enabled=False):
            return operator(*map(cast, args), **kwargs)

    return run


# Autocast lowers the three operators that matter most, and leaves the others as they are.
fallback, lowered = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
fallback.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
for each in (aten.conv2d.default, aten.linear.default, aten.matmul.default):
    lowered.impl(each, in_bfloat16(each), "AutocastPrivateUse1")

as_tensor = by_way_of_cpu(torch.as_tensor)
torch.tensor, torch.as_tensor = by_way_of_cpu(torch.tensor), as_tensor
Everywhere().__enter__()
