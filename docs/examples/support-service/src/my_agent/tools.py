"""What the model may call. The customer comes from the request, and never from the model."""

from .lyman.tools import Tool, ToolError, current_call, tool
from .shop import Account


@tool
def list_orders() -> list[str]:
    """List the customer's orders."""
    account: Account = current_call().deps
    query = "SELECT number, item, price FROM orders WHERE customer = ?"
    orders = account.db.execute(query, [account.customer])
    return [f"Order {number}: {item}, {price} euros" for number, item, price in orders]


@tool(confirm=True, alone=True)
def refund(order_number: int) -> str:
    """Refund one of the customer's orders."""
    account: Account = current_call().deps
    insert = """
        INSERT INTO refunds SELECT number, price FROM orders
        WHERE number = ? AND customer = ? AND number NOT IN (SELECT number FROM refunds)
    """
    if not account.db.execute(insert, [order_number, account.customer]).rowcount:
        raise ToolError(f"This customer has no order {order_number} that can be refunded.")
    return f"Order {order_number} is refunded."


TOOLS: list[Tool] = [list_orders, refund]
