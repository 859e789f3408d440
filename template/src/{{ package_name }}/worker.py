"""Answer events from the Redis at LYMAN_BROKER_URL.

Start it with `celery -A <package>.worker worker`, and send one with
`handle.delay(text)`. Delivery is at least once, so a tool that writes should key its
writes on `current_call().conversation.data["event_id"]`.
"""

from .lyman.runner import Runner
from .lyman.shells.celery import event_task, make_app, note_outages
from .lyman.shells.events import log_calls


def make_runner() -> Runner:
    # Imported in each of Celery's processes, as a tool's connections die in a fork.
    from .agent import AGENT

    return Runner(AGENT.from_env(), log_calls, note_outages)


app = make_app(__name__)
handle = event_task(app, make_runner)
