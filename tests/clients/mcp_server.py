"""A minimal MCP server on stdio. Its one tool, named on the command line, returns the location of a parcel."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"parcel": {"type": "string"}}, "required": ["parcel"]}


def result_of(request):
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            server = {"name": "post", "version": "1"}
            return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
        case {"method": "tools/list"}:
            tool = {"name": sys.argv[1], "description": "Finds a parcel.", "inputSchema": SCHEMA}
            return {"tools": [{**tool, "annotations": {"readOnlyHint": True}}]}
        case {"method": "tools/call", "params": {"name": name, "arguments": {"parcel": parcel}}}:
            return {"content": [{"type": "text", "text": f"{name}: parcel {parcel} is in Omsk"}]}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result_of(request)}), flush=True)
