"""Adding operations to compiled code by writing their LLVM instructions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastmlp.backend.jit.structs import WORD
from fastmlp.backend.jit.views import advance, open_view


class Emitter:
    """What a primitive needs in order to write LLVM instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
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


def primitive(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(emitter, *values)` into a function for kernels.

    `result` is the Numba type returned, or a function from the argument types to it.
    """

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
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


def switch(functions: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    """A function `(code, arguments)` for kernels that calls `functions[code](*arguments)`.

    This lets plain data choose from a table of update rules.
    """

    def define(typing_context: Any, code: Any, arguments: Any) -> Any:
        callees = [typing_context.resolve_value_type(function) for function in functions]
        calls = [callee.get_call_type(typing_context, tuple(arguments), {}) for callee in callees]

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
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


@primitive(types.void)
def call_address(e: Emitter, address: Any, arguments: Any) -> None:
    """Call the kernel at an address from `kernel_address`, with a tuple of exactly its arguments."""
    convention, kinds = e.context.call_conv, tuple(e.types[1])
    callee = e.builder.inttoptr(
        address, convention.get_function_type(types.void, kinds).as_pointer()
    )
    values = cgutils.unpack_tuple(e.builder, arguments)
    convention.call_function(e.builder, callee, types.void, kinds, values)


def symbol(function: Callable[..., Any], precision: Any) -> str:
    """The name under which `external` looks for a function's machine code."""
    return f"fastmlp_{function.__name__}_{precision}"


def external(
    function: Callable[..., Any], signature_at: Callable[[Any], Any]
) -> Callable[..., Any]:
    """A function for kernels that calls separately compiled code, at its first argument's precision."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, result, arguments = context.call_conv, signature.return_type, signature.args
        kind, name = (
            convention.get_function_type(result, arguments),
            symbol(function, arguments[0].precision),
        )
        callee = cgutils.get_or_insert_function(builder.module, kind, name)
        return convention.call_function(builder, callee, result, arguments, values)[1]

    def define(typing_context: Any, *arguments: Any) -> Any:
        return signature_at(arguments[0].precision), generate

    vars(define)["__signature__"] = inspect.Signature(
        [
            inspect.Parameter("_", inspect.Parameter.POSITIONAL_OR_KEYWORD),
            *inspect.signature(function).parameters.values(),
        ]
    )
    return intrinsic(define)


def call(builder: Any, name: str, returns: Any, *arguments: Any, flags: Sequence[str] = ()) -> Any:
    """Call an LLVM intrinsic or a function of the C library."""
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, fastmath=flags)
