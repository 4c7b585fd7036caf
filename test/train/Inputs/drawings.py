"""Prints the outline of a plot and of a Chrome trace: drawings.py PLOT TRACE"""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

for panel in ElementTree.parse(sys.argv[1]).findall("{*}g"):
    curves = [len(line.get("points").split()) for line in panel.findall("{*}polyline")]
    print(f"{panel.find('{*}text').text}: {curves}")

events = json.loads(Path(sys.argv[2]).read_text())["traceEvents"]
print("tracks:", [event["args"]["name"] for event in events if event["ph"] == "M"])
print("phases:", sorted({event["cat"] for event in events if event["ph"] == "X"}))
