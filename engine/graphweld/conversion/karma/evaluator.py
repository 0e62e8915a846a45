"""A sandboxed tree-walking interpreter for Karma's Python transforms. Neither they nor any cell reach `eval`.

Values are limited to strings, numbers, Booleans, None, and containers of these, so no value leads to a module.
"""

import ast
import operator
import re
import textwrap
import warnings
from collections import deque
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

MAX_CODE_LENGTH = 20_000  # characters
MAX_SYNTAX_DEPTH = 100
MAX_VALUE_SIZE = 1_000_000  # as `_measure_size` counts it
MAX_STEP_COUNT = 100_000  # for one cell
_SIZE_PER_STEP = 100  # processing a value of this size counts as one step
_CONTAINER_ITEM_SIZE = 10  # a character has the size 1
_MAX_CONTAINER_DEPTH = 10
_MAX_INTEGER_BITS = 1000
_OVERSIZED = MAX_VALUE_SIZE + 1
# A conversion specifier with a variable width, a width of four or more digits, or a mapping key.
_UNBOUNDED_FORMAT_SPECIFIER = re.compile(r"%[^a-zA-Z%]*(\*|\d{4})|%\(")

# The exceptions with which a transform fails on one cell, without aborting the conversion.
CELL_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError)


def _divide_as_python2(dividend: Any, divisor: Any) -> Any:
    """Karma runs Python 2, in which `/` on two integers is floor division."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    return dividend / divisor


_ALLOWED_METHODS: dict[type, set[str]] = {
    str: {
        *("capitalize", "count", "endswith", "find", "index", "isalnum", "isalpha", "isdigit", "islower", "isspace"),
        *("isupper", "join", "lower", "lstrip", "partition", "replace", "rfind", "rindex", "rpartition", "rsplit"),
        *("rstrip", "split", "splitlines", "startswith", "strip", "title", "upper", "zfill"),
    },
    list: {"append", "count", "index", "pop", "reverse", "sort"},
    dict: {"get", "items", "keys", "values"},
}
_BUILTIN_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, bool, float, int, len, list, max, min, range, sorted, str)},
    "unicode": str,
    "xrange": range,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide_as_python2,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}
_ALLOWED_NODE_TYPES = (
    *(ast.Module, ast.Assign, ast.AugAssign, ast.Return, ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.Pass),
    *(ast.Expr, ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Dict, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.And),
    *(ast.Or, ast.Compare, ast.IfExp, ast.Subscript, ast.Slice, ast.Call, ast.Attribute, ast.Load, ast.Store),
    *_OPERATORS,
)


class KarmaRejectionError(Exception):
    """A model uses an unsupported construct. It is not an InputError, because CELL_ERRORS would catch that."""


class KarmaLimitError(KarmaRejectionError):
    """A transform exceeds a limit of size, nesting or steps."""


def parse_transform(code: str, function_names: Container[str]) -> list[ast.stmt]:
    """Parse the body of a transform, which may call `function_names` and the built-in functions.

    Raises SyntaxError, or KarmaRejectionError with the name of the first unsupported construct.
    """
    if len(code) > MAX_CODE_LENGTH:
        raise KarmaLimitError(f"it is longer than {MAX_CODE_LENGTH:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(textwrap.dedent(code))
    except (RecursionError, MemoryError, ValueError) as error:
        raise KarmaLimitError("it is nested too deeply, or is not text") from error
    queue: deque[tuple[ast.AST, int, bool]] = deque([(module, 0, False)])
    while queue:
        node, depth, is_callee = queue.popleft()
        if depth > MAX_SYNTAX_DEPTH:
            raise KarmaLimitError(f"it is nested deeper than {MAX_SYNTAX_DEPTH} levels")
        if construct := _find_unsupported_construct(node, is_callee, function_names):
            raise KarmaRejectionError(f"it uses {construct}")
        callee = node.func if isinstance(node, ast.Call) else None
        queue.extend((child, depth + 1, child is callee) for child in ast.iter_child_nodes(node))
    return module.body


def run_transform(body: list[ast.stmt], functions: Mapping[str, Callable[..., Any]]) -> Any:
    """Execute the result of `parse_transform` for one cell. Raises KarmaLimitError or one of CELL_ERRORS.

    >>> run_transform(parse_transform("return getValue('a')[0] * 3", ["getValue"]), {"getValue": str.upper})
    'AAA'
    """
    jump = _Interpreter(functions).execute_block(body)
    return jump.value if jump else None


def _find_unsupported_construct(node: ast.AST, is_callee: bool, function_names: Container[str]) -> str | None:
    if not isinstance(node, _ALLOWED_NODE_TYPES):
        return f"the syntax {type(node).__name__}"
    if isinstance(node, ast.Attribute):
        if not is_callee or not any(node.attr in method_names for method_names in _ALLOWED_METHODS.values()):
            return f"the attribute {node.attr}"
    elif is_callee:
        if not isinstance(node, ast.Name):
            return "the result of an expression as a function"
        if node.id not in function_names and node.id not in _BUILTIN_FUNCTIONS:
            return f"the function {node.id}"
    elif isinstance(node, ast.Constant) and not isinstance(node.value, str | int | float | None):
        return f"the constant {node.value!r}"
    return None


def _measure_size(value: Any) -> int:
    """Return the recursive size of `value`. Counting stops above MAX_VALUE_SIZE, so a cyclic list is oversized."""
    if isinstance(value, str):
        return len(value)
    size = 0
    stack = [(value, 0)]
    while stack and size <= MAX_VALUE_SIZE:
        item, depth = stack.pop()
        if depth > _MAX_CONTAINER_DEPTH or (isinstance(item, int) and item.bit_length() > _MAX_INTEGER_BITS):
            return _OVERSIZED
        if isinstance(item, list | tuple | dict):
            stack += [(child, depth + 1) for child in (item.items() if isinstance(item, dict) else item)]
            size += _CONTAINER_ITEM_SIZE * len(item)
        elif isinstance(item, str | range):
            size += len(item[:_OVERSIZED])  # the length of a whole range may overflow
    return size


def _estimate_cost(operation_name: str, operand: Any, arguments: list[Any]) -> int:
    """Predict the result size of the methods and operators that can expand small inputs, before they run."""
    match operation_name, operand, arguments:
        case "replace", str(), [str(old), str(new), *_]:
            return len(operand) + operand.count(old) * (len(new) - len(old))
        case "join", str(), [items]:
            return len(operand) * len(items)
        case "zfill", str(), [int(width)]:
            return width
        case "Mult", str() | list() | tuple(), [int(repetition_count)]:
            return _measure_size(operand) * repetition_count
        case "Mult", int(), [str() | list() | tuple() as sequence]:
            return _measure_size(sequence) * operand
        case "Mod", str(), _ if _UNBOUNDED_FORMAT_SPECIFIER.search(operand):
            return _OVERSIZED
        case "strip" | "lstrip" | "rstrip" | "rfind" | "rindex" | "rsplit" | "rpartition", str(), [str(argument), *_]:
            return len(operand) * len(argument) // _SIZE_PER_STEP  # not a size: their worst-case time is quadratic
    return 0


class _Jump(NamedTuple):
    """A statement that exits a block early."""

    statement_type: type[ast.stmt]  # ast.Return, ast.Break or ast.Continue
    value: Any = None


class _Interpreter:
    """The variables and the step count of one execution."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._functions = functions
        self._variables: dict[str, Any] = {}
        self._step_count = 0

    def execute_block(self, statements: list[ast.stmt]) -> _Jump | None:
        for statement in statements:
            self._count_steps(0)
            if jump := self._execute_statement(statement):
                return jump
        return None

    def _count_steps(self, value_size: int) -> None:
        """Count one operation on a value of `value_size`, and enforce the limits."""
        self._step_count += 1 + max(value_size, 0) // _SIZE_PER_STEP
        if value_size > MAX_VALUE_SIZE:
            raise KarmaLimitError(f"it creates too large a value; the limit is {MAX_VALUE_SIZE:,} characters")
        if self._step_count > MAX_STEP_COUNT:
            raise KarmaLimitError(f"it takes more than {MAX_STEP_COUNT:,} steps")

    def _execute_statement(self, statement: ast.stmt) -> _Jump | None:
        match statement:
            case ast.Return(expression):
                return _Jump(ast.Return, self._evaluate_expression(expression))
            case ast.Break() | ast.Continue():
                return _Jump(type(statement))
            case ast.If(condition, then_block, else_block):
                return self.execute_block(then_block if self._evaluate_expression(condition) else else_block)
            case ast.For() | ast.While():
                return self._execute_loop(statement)
            case ast.Assign(targets, expression):
                value = self._evaluate_expression(expression)
                for target in targets:
                    self._assign_value(target, value)
            case ast.AugAssign(target, operator_node, expression):
                self._assign_value(target, self._evaluate_expression(ast.BinOp(target, operator_node, expression)))
            case ast.Expr(expression):
                self._evaluate_expression(expression)
        return None

    def _execute_loop(self, loop: ast.For | ast.While) -> _Jump | None:
        if isinstance(loop, ast.For):
            iterations = iter(list(self._evaluate_expression(loop.iter)))  # a copy, since the body may append to it
        else:
            iterations = iter(lambda: bool(self._evaluate_expression(loop.test)), False)
        for item in iterations:
            if isinstance(loop, ast.For):
                self._assign_value(loop.target, item)
            jump = self.execute_block(loop.body)
            if jump and jump.statement_type is ast.Return:
                return jump
            if jump and jump.statement_type is ast.Break:
                return None
        return self.execute_block(loop.orelse)

    def _assign_value(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._variables[name] = value
            case ast.Subscript(container, index):
                self._evaluate_expression(container)[self._evaluate_expression(index)] = value
            case ast.Tuple(item_targets) | ast.List(item_targets):
                for item_target, item in zip(item_targets, value, strict=True):
                    self._assign_value(item_target, item)

    def _evaluate_expression(self, expression: ast.expr | None) -> Any:
        value = self._dispatch_expression(expression)
        self._count_steps(_measure_size(value))
        return value

    def _dispatch_expression(self, expression: Any) -> Any:
        evaluate = self._evaluate_expression
        match expression:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._variables[name]
            case ast.Call(ast.Name(name), arguments):
                function = self._functions.get(name) or _BUILTIN_FUNCTIONS[name]
                return function(*map(evaluate, arguments))
            case ast.Call(ast.Attribute(receiver, name), arguments):
                return self._call_method(evaluate(receiver), name, list(map(evaluate, arguments)))
            case ast.BinOp(left, operator_node, right):
                left_value = evaluate(left)
                right_value = evaluate(right)
                self._count_steps(_estimate_cost(type(operator_node).__name__, left_value, [right_value]))
                return _OPERATORS[type(operator_node)](left_value, right_value)
            case ast.Compare():
                return self._evaluate_comparison(expression)
            case ast.BoolOp(operator_node, operands):
                for operand in operands:
                    value = evaluate(operand)
                    if bool(value) == isinstance(operator_node, ast.Or):
                        break
                return value
            case ast.UnaryOp(operator_node, operand):
                return _OPERATORS[type(operator_node)](evaluate(operand))
            case ast.IfExp(condition, then_expression, else_expression):
                return evaluate(then_expression if evaluate(condition) else else_expression)
            case ast.Subscript(container, index):
                return evaluate(container)[evaluate(index)]
            case ast.Slice(lower, upper, step):
                return slice(evaluate(lower), evaluate(upper), evaluate(step))
            case ast.List(items):
                return list(map(evaluate, items))
            case ast.Tuple(items):
                return tuple(map(evaluate, items))
            case ast.Dict(keys, values):
                return dict(zip(map(evaluate, keys), map(evaluate, values), strict=True))
        return None  # an omitted expression, as in a slice or a bare `return`

    def _evaluate_comparison(self, comparison: ast.Compare) -> bool:
        left_value = self._evaluate_expression(comparison.left)
        for operator_node, comparator in zip(comparison.ops, comparison.comparators, strict=True):
            right_value = self._evaluate_expression(comparator)
            if not _OPERATORS[type(operator_node)](left_value, right_value):
                return False
            left_value = right_value
        return True

    def _call_method(self, receiver: Any, method_name: str, arguments: list[Any]) -> Any:
        if method_name not in _ALLOWED_METHODS.get(type(receiver), ()):
            raise TypeError(f"{type(receiver).__name__} has no method {method_name}")
        self._count_steps(_estimate_cost(method_name, receiver, arguments))
        value = getattr(receiver, method_name)(*arguments)
        is_dictionary_view = isinstance(receiver, dict) and method_name != "get"
        return list(value) if is_dictionary_view else value
