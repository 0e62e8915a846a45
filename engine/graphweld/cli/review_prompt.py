"""The interactive review loop in a terminal."""

from graphweld.engine import Engine
from graphweld.results.explanation import Explanation
from graphweld.store.review import ReviewItem


def prompt_for_decisions(engine: Engine, items: list[ReviewItem]) -> None:
    """Show each item, and store each decision immediately."""
    decided_indices: list[int] = []
    index = 0
    while index < len(items):
        statement = items[index].statement
        print(f"\nQuestion {index + 1} of {len(items)}. {items[index].why}\n{Explanation(statement)}")
        try:
            key = input("[a]ccept, [r]eject, [s]kip, [u]ndo or [q]uit? ").strip().lower()[:1]
        except EOFError:
            return
        match key:
            case "a" | "r":
                record_decision = engine.accept if key == "a" else engine.reject
                record_decision(statement.subject, statement.object, predicate=statement.predicate)
                decided_indices.append(index)
                index += 1
            case "s":
                index += 1
            case "u" if decided_indices:
                index = decided_indices.pop()
                statement = items[index].statement
                engine.retract(statement.subject, statement.object, predicate=statement.predicate)
            case "q":
                return
