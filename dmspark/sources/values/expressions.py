"""Arithmetic expressions over columns or measures: + - * /, parentheses and constants."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow
from dmspark.columns.nulls import nullify_where
from dmspark.columns.strings import to_string_array
from dmspark.errors import InputError
from dmspark.sources.values.number_formats import to_floats
from dmspark.sources.values.numbers import INT64_DIGITS, MAX_DECIMAL_DIGITS, is_numeric_type

NEGATE = "negate"
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, NEGATE: 3}
ARROW_FUNCTIONS = {"+": "add_checked", "-": "subtract_checked", "*": "multiply_checked"}
TOKEN = re.compile(
    r"""\s*(?:(?P<constant>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)\s*(?=[-+*/)]|$)"""
    r"""|(?P<symbol>[-+*/()])|"(?P<quoted>[^"]+)"|`(?P<backticked>[^`]+)`|(?P<name>[^-+*/()\s"`]))"""
)
#: The product of two decimal256 values of this precision has at most 76 digits.
WIDE_DIGITS = 37


class ExpressionStep(NamedTuple):
    """A step in postfix order. `kind` is "operand", "constant" or "symbol"."""

    kind: str
    text: str


class Expression(NamedTuple):
    text: str
    steps: list[ExpressionStep]

    @property
    def operands(self) -> list[str]:
        """The distinct names in the expression. A call such as sum(a) is one name."""
        return list(dict.fromkeys(step.text for step in self.steps if step.kind == "operand"))

    @property
    def is_operand(self) -> bool:
        return len(self.steps) == 1 and self.steps[0].kind == "operand"


def parse_expression(text: str) -> Expression:
    """Parse an expression. A name that contains an operator needs double quotes or backticks."""
    steps: list[ExpressionStep] = []
    pending: list[str] = []
    expects_operand = True

    def flush_operators(min_precedence: int) -> None:
        while pending and PRECEDENCE.get(pending[-1], 0) >= min_precedence:
            steps.append(ExpressionStep("symbol", pending.pop()))

    for token in _tokenize_expression(text):
        symbol = token.text if token.kind == "symbol" else ""
        if expects_operand and not symbol:
            steps.append(token)
            expects_operand = False
        elif expects_operand and symbol in ("(", "-"):
            pending.append(NEGATE if symbol == "-" else symbol)
        elif not expects_operand and symbol in PRECEDENCE:
            flush_operators(PRECEDENCE[symbol])
            pending.append(symbol)
            expects_operand = True
        elif not expects_operand and symbol == ")" and "(" in pending:
            flush_operators(1)
            pending.pop()
        else:
            raise _create_syntax_error(text, f"unexpected {token.text!r}")
    flush_operators(1)
    if expects_operand or pending:
        raise _create_syntax_error(text, "it is incomplete")
    return Expression(text, steps)


def evaluate_expression(
    expression: Expression, operands: Mapping[str, pa.Array], row_count: int
) -> pa.Array:
    """Evaluate an expression for each row.

    Sums, differences and products of integers and decimals are exact. A quotient is a float64,
    and null if the divisor is zero. The result's type depends only on the operands' types.
    """
    stack: list[pa.Array] = []
    try:
        for kind, text in expression.steps:
            if kind == "operand":
                stack.append(_widen_operand(text, operands[text]))
            elif kind == "constant":
                stack.append(_repeat_constant(text, row_count))
            elif text == NEGATE:
                stack.append(pc.negate_checked(stack.pop()))
            else:
                right = stack.pop()
                stack.append(_apply_operator(text, stack.pop(), right))
    except pa.ArrowInvalid as error:
        raise InputError(
            f"expression {expression.text!r} overflows int64 or a decimal of {WIDE_DIGITS} digits; "
            "divide an operand by 1 to compute in floating point"
        ) from error
    return stack[0]


def _create_syntax_error(text: str, problem: str) -> InputError:
    return InputError(
        f"invalid expression {text!r}: {problem}; expected columns and numbers with + - * / and "
        "parentheses, such as Quantity*UnitPrice"
    )


def _tokenize_expression(text: str) -> Iterator[ExpressionStep]:
    offset, text = 0, text.rstrip()
    while offset < len(text):
        if not (match := TOKEN.match(text, offset)) or not match.lastgroup:
            raise _create_syntax_error(text, "a quote is not closed")
        if match.lastgroup == "name":
            offset = _find_name_end(text, match.start("name"))
            yield ExpressionStep("operand", text[match.start("name") : offset].strip())
        else:
            kind = match.lastgroup if match.lastgroup in ("constant", "symbol") else "operand"
            yield ExpressionStep(kind, match[match.lastgroup])
            offset = match.end()


def _find_name_end(text: str, start: int) -> int:
    """Return the end of a name, which includes any parentheses that it opens."""
    depth = 0
    for offset in range(start, len(text)):
        if not depth and text[offset] in "+-*/)":
            return offset
        depth += (text[offset] == "(") - (text[offset] == ")")
    return len(text)


def _widen_operand(name: str, values: pa.Array) -> pa.Array:
    if values.type == pa.uint64():
        return values.cast(pa.decimal128(MAX_DECIMAL_DIGITS))
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        return values.cast(pa.int64())
    if not is_numeric_type(values.type):
        raise InputError(f"{name} has type {values.type}; an expression needs numbers")
    return values.cast(pa.float64()) if pa.types.is_floating(values.type) else values


def _repeat_constant(text: str, row_count: int) -> pa.Array:
    digits = f"{Decimal(text):f}"
    scale = len(digits.partition(".")[2])
    data_type = pa.decimal128(MAX_DECIMAL_DIGITS, scale)
    if len(digits) > WIDE_DIGITS:
        data_type = pa.float64()
    elif not scale and len(digits) <= INT64_DIGITS:
        data_type = pa.int64()
    return pa.repeat(to_string_array([digits]).cast(data_type)[0], row_count)


def _to_float_array(values: pa.Array) -> pa.Array:
    return nullify_where(to_arrow(to_floats(values)), values.is_null())


def _apply_operator(symbol: str, left: pa.Array, right: pa.Array) -> pa.Array:
    if symbol == "/":
        divisors = _to_float_array(right)
        is_zero = to_arrow(to_floats(divisors) == 0)
        return pc.divide(_to_float_array(left), nullify_where(divisors, is_zero))
    function_name = ARROW_FUNCTIONS[symbol]
    if left.type == right.type == pa.int64():
        return pc.call_function(function_name, [left, right])
    scales = [getattr(values.type, "scale", 0) for values in (left, right)]
    scale = sum(scales) if symbol == "*" else max(scales)
    if pa.float64() in (left.type, right.type) or scale > INT64_DIGITS:
        return pc.call_function(function_name, [_to_float_array(left), _to_float_array(right)])
    decimals = [
        values.cast(pa.decimal128(MAX_DECIMAL_DIGITS, operand_scale))
        for values, operand_scale in zip((left, right), scales, strict=True)
    ]
    result_type = pa.decimal128(MAX_DECIMAL_DIGITS, scale)
    with suppress(pa.ArrowInvalid):
        narrow = [
            values.cast(pa.decimal128(INT64_DIGITS, values.type.scale)) for values in decimals
        ]
        return pc.call_function(function_name, narrow).cast(result_type)
    wide = [values.cast(pa.decimal256(WIDE_DIGITS, values.type.scale)) for values in decimals]
    return pc.call_function(function_name, wide).cast(result_type)
