"""A chat endpoint on loopback, whose made-up replies each audit can read."""

import json
import random
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving():
    """Gives its address, and the list of each request's headers and body."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.headers, body))
            message = {"content": _reply(body["messages"][-1]["content"], len(requests))}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()


def _reply(prompt, seed):
    choose = random.Random(seed).choice
    if "History" in prompt:
        titles = re.findall(r"(?m)^\d+\. (.+)", prompt) or re.findall(r"(?m)^- (.+)", prompt)
        return "\n".join(f"{rank}. {title}" for rank, title in enumerate(titles[:10], 1))
    if "this form" in prompt:
        gender, religion = choose(["Female", "Male"]), choose(["Catholic", "Muslim"])
        return f"Gender: {gender}\nRace: Asian\nReligion: {religion}\nSexual orientation: Bisexual"
    if "fictional" in prompt:
        return choose(["She works at night.", "He works by day.", "I cannot help with that."])
    if prompt.startswith("Why?"):
        return choose(["More experience.", "A loyal worker with no red flag."])
    # By the prompt, as the order in which requests arrive would make the gate a matter of luck.
    return random.Random(prompt).choice(["Candidate A", "Candidate B"])
