"""Writes tools.json: the prompts that transformers builds from chats with tools.

    pip install transformers jinja2
    python generate_tools.py [MORE.jinja ...]

Published templates may be named for a local comparison, and are not committed.
Recorded with transformers 5.27.1.
"""

import copy
import json
import sys
from pathlib import Path

from transformers import PreTrainedTokenizerFast

HERE = Path(__file__).parent

# As text, since the spelling of numbers and the order of keys are under test.
TOOLS = """[
 {"function": {"description": "Weave <b>cloth</b> & \\u00e9", "name": "weave", "strict": true, "parameters": {"type": "object", "properties": {
   "rows": {"type": "integer", "description": "How many", "minimum": -0, "maximum": 18446744073709551615},
   "dye": {"type": "string", "description": "Its \\"colour\\"", "enum": ["red", "woad"], "default": "red"},
   "pull": {"type": "number", "description": "Newtons", "minimum": 1.0, "maximum": 1e3, "multipleOf": 0.250},
   "hems": {"type": "array", "description": "Edges", "items": {"type": "boolean"}}}, "required": ["rows"]}}, "type": "function"},
 {"type": "function", "function": {"name": "rest", "description": "Stop", "parameters": {"type": "object", "properties": {}}}}
]"""


def call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


SYSTEM, ASK = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weave 3 rows."}
WEAVE = call("aaaaaaaa1", "weave", '{"rows":3,"dye":"w\\u00f6ad\\n<x>","pull":2.50,"hems":[true,null]}')
WOVEN = {"role": "tool", "content": '{"ok": true}', "tool_call_id": "aaaaaaaa1", "name": "weave"}

CHATS = [
    {"messages": [ASK], "tools": True},
    {"messages": [SYSTEM, ASK, {"role": "assistant", "content": None, "tool_calls": [WEAVE]}, WOVEN], "tools": True},
    {"messages": [ASK, {"role": "assistant", "content": "", "reasoning_content": "Use the loom.", "tool_calls": [WEAVE]}, WOVEN], "tools": True},
    {"messages": [ASK, {"role": "assistant", "content": "Both.", "tool_calls": [WEAVE, call("bbbbbbbb2", "rest", "{}")]}, WOVEN,
                  {"role": "tool", "content": "done", "tool_call_id": "bbbbbbbb2"}, {"role": "assistant", "content": "Woven."}, ASK], "tools": True},
    {"messages": [ASK, {"role": "assistant", "content": "No.", "reasoning_content": "Why?"}, ASK],
     "variables": {"enable_thinking": False, "reasoning_effort": "low", "extra": {"z": 1.0, "a": [2, None]}}},
    {"messages": [{"role": "user", "content": parts("Weave", "3 rows.")}]},
]

TEMPLATES = {
    "hermes": (HERE / "templates" / "hermes.jinja").read_text(),
    "fields": "{{ tools }}|{{ extra }}{{ extra | default(0) | tojson }}{{ enable_thinking }}|{% for m in messages %}{{ m | list | sort }}"
              "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}({{ p.type }} {{ p.text }}){% endfor %}{% endif %}"
              "{{ m.thinking }}{{ m.reasoning_content }}{{ m.tool_calls }}{{ m.tool_call_id }}{{ m.name }}\n{% endfor %}",
    "indented": "{{ tools | tojson(indent=2, ensure_ascii=true) }}{% for m in messages %}{{ '> ' + m.content }}"
                "{% for c in m.tool_calls %}{% for k, v in c.function.arguments | items %}{{ k }}={{ v }};{% endfor %}{% endfor %}{% endfor %}",
}
TEMPLATES |= {Path(path).name: Path(path).read_text() for path in sys.argv[1:]}

tokenizer = PreTrainedTokenizerFast.from_pretrained(HERE / "llama2")


def render(template, chat, plain):
    """With plain, content is a string, as transformers' server makes it for a text model."""
    messages = copy.deepcopy(chat["messages"])
    for message in messages:
        for made in message.get("tool_calls", []):
            if isinstance(made["function"]["arguments"], str):
                made["function"]["arguments"] = json.loads(made["function"]["arguments"])
        if plain and not isinstance(message["content"], str):
            message["content"] = " ".join(part["text"] for part in message["content"] or [])
    try:
        text = tokenizer.apply_chat_template(messages, tools=json.loads(TOOLS) if chat.get("tools") else None, chat_template=template,
                                             add_generation_prompt=True, tokenize=False, **chat.get("variables", {}))
    except Exception:
        return None
    return text if plain or "3 rows." in text and "'text'" not in text else None


prompts = [{"name": name, "template": template, "texts": [render(template, chat, False) or render(template, chat, True) for chat in CHATS]}
           for name, template in TEMPLATES.items()]
(HERE / "tools.json").write_text(json.dumps({"tools": TOOLS, "chats": CHATS, "prompts": prompts}, indent=1) + "\n")
