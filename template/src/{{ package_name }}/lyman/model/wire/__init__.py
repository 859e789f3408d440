"""HTTP, streams and each server's quirks. To learn the loop, you can skip this folder.

request.py writes a request, and server.py sends it through transport.py. stream.py joins a streamed
response, and response.py reads one, with thinking.py and calls.py. window.py notices a cut prompt.
text_calls.py and call_syntax.py find the calls that a server left in the text, and screen.py keeps
that text off the displays.
"""
