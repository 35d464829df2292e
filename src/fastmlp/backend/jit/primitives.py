"""Adding operations to compiled code by writing their LLVM instructions."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastmlp.backend.jit.structs import WORD
from fastmlp.backend.jit.views import Builder, Context, Signature, Value, Values, advance, open_view

type Intrinsic = Callable[..., Any]  # only compiled code can call it


class Emitter:
    """What a primitive needs in order to write LLVM instructions."""

    def __init__(self, context: Context, builder: Builder, signature: Signature) -> None:
        self.context, self.builder = context, builder
        self.types, self.result = signature.args, signature.return_type

    def matrix(self, position: int, value: Any) -> tuple[Any, list[Any], list[Any]]:
        """The data pointer, shape and byte strides of the array argument at `position`."""
        return open_view(self.context, self.builder, self.types[position], value)

    def element(self, position: int, value: Any, row: Any, column: Any) -> Any:
        """The address of an element in a matrix whose rows are contiguous."""
        data, _, strides = self.matrix(position, value)
        start = advance(self.builder, data, self.builder.mul(row, strides[0]))
        return self.builder.gep(start, [column])


def primitive(result: Any) -> Callable[[Callable[..., object]], Intrinsic]:
    """Turn `emit(emitter, *values)` into a function for kernels.

    `result` is the Numba type returned, or a function from the argument types to it.
    """

    def decorate(emit: Callable[..., object]) -> Intrinsic:
        def generate(
            context: Context, builder: Builder, signature: Signature, values: Values
        ) -> Value:
            return emit(Emitter(context, builder, signature), *values)

        def define(typing_context: Any, *arguments: Any) -> Any:
            arguments = tuple(
                types.int64 if isinstance(kind, types.Integer) else kind for kind in arguments
            )
            returned = result if isinstance(result, types.Type) else result(*arguments)
            return returned(*arguments), generate

        define.__name__, define.__doc__ = emit.__name__, emit.__doc__
        vars(define)["__signature__"] = inspect.signature(emit)
        return intrinsic(define)

    return decorate


def switch(functions: Sequence[Callable[..., object]]) -> Intrinsic:
    """A function `(code, arguments)` for kernels that calls `functions[code](*arguments)`.

    This lets plain data choose from a table of update rules.
    """

    def define(typing_context: Any, code: Any, arguments: Any) -> Any:
        callees = [typing_context.resolve_value_type(function) for function in functions]
        calls = [callee.get_call_type(typing_context, tuple(arguments), {}) for callee in callees]

        def generate(
            context: Context, builder: Builder, signature: Signature, values: Values
        ) -> Value:
            result = cgutils.alloca_once(builder, context.get_value_type(signature.return_type))
            cases = [builder.append_basic_block() for _ in callees]
            done = builder.append_basic_block()
            jump = builder.switch(values[0], cases[0])
            for number, (case, callee, call) in enumerate(zip(cases, callees, calls, strict=True)):
                jump.add_case(WORD(number), case)
                builder.position_at_end(case)
                unpacked = cgutils.unpack_tuple(builder, values[1])
                builder.store(context.get_function(callee, call)(builder, unpacked), result)
                builder.branch(done)
            builder.position_at_end(done)
            return builder.load(result)

        return calls[0].return_type(types.int64, arguments), generate

    return intrinsic(define)


def _call_kernel(
    e: Emitter, kinds: Any, values: Values, callee_of: Callable[[Value], Any]
) -> Value:
    """Call separately compiled code. `callee_of` gives the function, from its LLVM type."""
    convention = e.context.call_conv
    callee = callee_of(convention.get_function_type(e.result, kinds))
    return convention.call_function(e.builder, callee, e.result, kinds, values)[1]


@primitive(types.void)
def call_address(e: Emitter, address: Value, arguments: Value) -> None:
    """Call the kernel at an address from `kernel_address`, with a tuple of exactly its arguments."""
    values = cgutils.unpack_tuple(e.builder, arguments)
    _call_kernel(e, e.types[1], values, lambda kind: e.builder.inttoptr(address, kind.as_pointer()))


def symbol(function: Callable[..., object], precision: object) -> str:
    """The name under which `external` looks for a function's machine code."""
    return f"fastmlp_{function.__name__}_{precision}"


def external(function: Callable[..., object], signature_at: Callable[[Any], Any]) -> Intrinsic:
    """A function for kernels that calls separately compiled code, at its first argument's precision."""

    def generate(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        e, name = (
            Emitter(context, builder, signature),
            symbol(function, signature.args[0].precision),
        )
        declare = partial(cgutils.get_or_insert_function, builder.module, name=name)
        return _call_kernel(e, e.types, values, declare)

    def define(typing_context: Any, *arguments: Any) -> Any:
        return signature_at(arguments[0].precision), generate

    first = inspect.Parameter("_", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    own = inspect.signature(function).parameters.values()
    vars(define)["__signature__"] = inspect.Signature([first, *own])
    return intrinsic(define)


def call(
    builder: Builder, name: str, returns: ir.Type, *arguments: Value, flags: Sequence[str] = ()
) -> Value:
    """Call an LLVM intrinsic or a function of the C library."""
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, fastmath=flags)
