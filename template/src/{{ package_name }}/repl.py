"""Chat with the agent. Piped input is one turn per line."""

from .lyman.runner import Runner
from .lyman.shells.command import command
from .lyman.shells.repl import Chat, display, greet, handle, open_screen, parse_arguments


def wire_up(chat: Chat) -> Runner:
    from .agent import AGENT  # imported here, because /reload calls this again

    agent = AGENT.from_env()
    streaming = agent.replace(model=agent.model.replace(stream=True))
    return Runner(streaming, *chat.splices, *display(chat.screen))


@command
def main() -> int:
    options = parse_arguments(__doc__)
    with open_screen() as screen:
        chat = Chat(screen, wire_up, options.session)
        greet(chat)
        for line in chat.keyboard.lines():
            handle(chat, line)
    return chat.exit_code


if __name__ == "__main__":
    main()
