"""The jobs in a circuit. Splice at a role, and a stage's name no longer matters.

circuit.after(REQUEST, relay_worker(cool_down))
"""

from .pipeline import Role

MODEL_CALL = Role("chat_completion")  # the gang of the next four
REQUEST = Role("request")
RETRY = Role("retry")
SEND = Role("send")
REPLY = Role("reply")

TOOL_CALLS = Role("tool_execution")  # the gang of the next four, which a circuit need not have
SPLIT = Role("split")
APPROVE = Role("approve")
EXECUTE = Role("execute")
GATHER = Role("gather")

# Parts that wrap the model call each state an order below this one. The lowest is outermost.
RETRY_ORDER = 100
