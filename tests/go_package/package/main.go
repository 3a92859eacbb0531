// An MCP server on stdio, with one tool.
package main

import (
	"encoding/json"
	"os"
	"slices"
)

type object = map[string]any

type request struct {
	ID     json.RawMessage
	Method string
	Params struct{ Arguments struct{ Text string } }
}

func answer(asked request) (string, object) {
	switch asked.Method {
	case "initialize":
		return "result", object{
			"protocolVersion": "2025-06-18",
			"capabilities":    object{"tools": object{}},
			"serverInfo":      object{"name": "letters", "version": "1.0.0"},
		}
	case "ping":
		return "result", object{}
	case "tools/list":
		return "result", object{"tools": []object{{
			"name":        "reverse",
			"description": "Reverse a text.",
			"inputSchema": object{"type": "object", "properties": object{"text": object{"type": "string"}}},
			"annotations": object{"readOnlyHint": true},
		}}}
	case "tools/call":
		letters := []rune(asked.Params.Arguments.Text)
		slices.Reverse(letters)
		return "result", object{"content": []object{{"type": "text", "text": string(letters)}}}
	}
	return "error", object{"code": -32601, "message": "Method not found"}
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var asked request
		if input.Decode(&asked) != nil {
			return
		}
		if asked.ID != nil {
			key, value := answer(asked)
			output.Encode(object{"jsonrpc": "2.0", "id": asked.ID, key: value})
		}
	}
}
