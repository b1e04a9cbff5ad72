"""Number formatting that messages and pages share."""

BACKGROUND_LABEL = "(background)"


def format_count(quantity: int, noun: str) -> str:
    return f"{quantity:,} {noun}{'' if quantity == 1 else 's'}"


def format_number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"
