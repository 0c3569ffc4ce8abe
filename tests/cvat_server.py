"""A stand-in for CVAT's REST API on loopback: one 3D task, with the calls that FiftyOne makes."""

import email
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from urllib.parse import urlsplit

from servers import LOOPBACK


def page(results):
    return {"count": len(results), "next": None, "previous": None, "results": results}


class CvatStandIn:
    """`shapes` are the task's cuboids, to edit as a labeller would. It refuses what CVAT's schema does."""

    def __init__(self):
        self.labels, self.clouds, self.shapes, self.ids = [], {}, [], count(1)
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                try:
                    route = self.command, urlsplit(self.path).path.removeprefix("/api/")
                    status, content = 200, stand_in.respond(route, self.headers["Content-Type"], body)
                except (AssertionError, KeyError) as error:
                    status, content = 400, {"detail": repr(error)}
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(content).encode())

            do_GET = do_POST = do_PUT = answer

            def log_message(self, *_):
                pass

        self._server = HTTPServer((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def respond(self, route, content_type, body):
        if route == ("POST", "tasks"):
            self._create_labels(json.loads(body)["labels"])
        elif route == ("POST", "tasks/1/data"):
            self._take_clouds(email.message_from_bytes(f"Content-Type: {content_type}\n\n".encode() + body))
        elif route == ("PUT", "tasks/1/annotations"):
            self.shapes = [self.checked(shape) for shape in json.loads(body)["shapes"]]
        task = {"id": 1, "dimension": "3d", "labels": {"url": f"{self.url}/api/labels?task_id=1"}}
        frames = [{"name": name, "width": 1, "height": 1, "related_files": 0} for name in self.clouds]
        meta = {"size": len(frames), "start_frame": 0, "stop_frame": len(frames) - 1, "frame_filter": ""}
        annotations = {"version": 0, "tags": [], "shapes": self.shapes, "tracks": []}
        return {
            "auth/login": {"key": "stand-in"},
            "server/about": {"name": "CVAT", "version": "2.80.0"},
            "tasks": task,
            "tasks/1": task,
            "labels": page(self.labels),
            "tasks/1/data": {"rq_id": "create-task-1"},
            "tasks/1/data/meta": meta | {"frames": frames, "deleted_frames": []},
            "jobs": page([{"id": 1, "task_id": 1}]),
            "tasks/1/annotations": annotations,
            "jobs/1/annotations": annotations,
        }[route[1]]

    def _create_labels(self, labels):
        for label in labels:
            for attribute in label["attributes"]:
                assert 0 < len(attribute["name"]) <= 64 and isinstance(attribute["mutable"], bool)
                assert attribute["input_type"] in ("checkbox", "radio", "number", "text", "select")
                attribute["id"] = next(self.ids)
            self.labels.append(label | {"id": next(self.ids), "type": "any"})

    def _take_clouds(self, form):
        files = [part for part in form.get_payload() if part.get_filename()]
        self.clouds = {part.get_filename(): part.get_payload(decode=True) for part in files}
        assert len(self.clouds) == len(files)
        assert all(name.endswith(".pcd") and b"VERSION 0.7" in cloud for name, cloud in self.clouds.items())

    def checked(self, shape):
        """With an id, and with the default of each attribute that it lacks."""
        assert shape["type"] == "cuboid" and len(shape["points"]) == 16
        assert 0 <= shape["frame"] < len(self.clouds)
        (label,) = (label for label in self.labels if label["id"] == shape["label_id"])
        values = {spec["id"]: "" for spec in label["attributes"]}
        given = {entry["spec_id"]: entry["value"] for entry in shape.get("attributes", ())}
        assert given.keys() <= values.keys()
        attributes = [{"spec_id": spec, "value": value} for spec, value in (values | given).items()]
        defaults = {"occluded": False, "outside": False, "z_order": 0, "rotation": 0.0, "group": 0}
        return defaults | shape | {"id": next(self.ids), "attributes": attributes, "elements": []}

    def draw(self, frame, label, points, **attributes):
        (own,) = (each for each in self.labels if each["name"] == label)
        specs = {spec["name"]: spec["id"] for spec in own["attributes"]}
        values = [{"spec_id": specs[name], "value": str(value)} for name, value in attributes.items()]
        shape = {"type": "cuboid", "frame": frame, "label_id": own["id"], "points": [*points, *[0] * 7]}
        self.shapes.append(self.checked(shape | {"attributes": values}))
