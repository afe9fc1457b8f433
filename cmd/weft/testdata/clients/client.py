"""OpenAI's Python client against the servers at WEFT_URL and WEFT_TOOLS_URL, which TestOpenAIsClients starts."""
import json
import os
import unittest
from pathlib import Path
from typing import Literal

import openai
import pydantic

SERVED = json.loads((Path(__file__).parent.parent / "served.json").read_text("utf-8"))
MODEL, TOLERANCE = SERVED["model"], 1e-3
# A reply that does not fit the client's own types is an error.
client = openai.OpenAI(base_url=os.environ["WEFT_URL"], api_key=os.environ["WEFT_API_KEY"], max_retries=0, _strict_response_validation=True)
lenient = openai.OpenAI(base_url=os.environ["WEFT_URL"], api_key=os.environ["WEFT_API_KEY"], max_retries=0)
with_tools = client.with_options(base_url=os.environ["WEFT_TOOLS_URL"])


class Weather(pydantic.BaseModel):
    city: Literal["Paris", "Lyon"]
    celsius: bool


def asks(text):
    return [dict(role="user", content=text)]


class Client(unittest.TestCase):
    def near(self, got, want):
        self.assertEqual(len(got), len(want))
        self.assertLess(max(abs(g - w) for g, w in zip(got, want)), TOLERANCE)

    def test_models(self):
        self.assertEqual([m.id for m in client.models.list()], [MODEL])
        self.assertEqual(client.models.retrieve(MODEL).id, MODEL)

    def test_chats_match_transformers(self):
        for want in SERVED["chats"]:
            request = dict(model=MODEL, messages=want["messages"], max_tokens=want["max_tokens"], logprobs=True, top_logprobs=3,
                           extra_body=dict(repetition_penalty=want.get("repetition_penalty")))
            whole = client.chat.completions.create(**request)
            with client.chat.completions.stream(**request, stream_options=dict(include_usage=True)) as stream:
                streamed = stream.until_done().current_completion_snapshot
            for reply in whole, streamed:
                (choice,), tokens = reply.choices, want["tokens"]
                self.assertEqual((choice.message.content, choice.finish_reason), (want["text"], want["finish"]))
                self.assertEqual((reply.usage.prompt_tokens, reply.usage.completion_tokens), (want["prompt_tokens"], len(tokens)))
                self.assertEqual([bytes(t.bytes).decode() for t in choice.logprobs.content], [t["token"] for t in tokens])
                self.near([t.logprob for t in choice.logprobs.content], [t["logprob"] for t in tokens])
                self.near([other.logprob for t in choice.logprobs.content for other in t.top_logprobs], [v for t in tokens for v in t["top"]])
            self.assertGreater(streamed.usage.prompt_tokens_details.cached_tokens, 0)

    def test_echo_matches_transformers(self):
        want = SERVED["echo"]
        # The client's types leave out the nulls that OpenAI itself sends for a prompt's first token.
        (choice,) = lenient.completions.create(model=MODEL, prompt=want["prompt"], max_tokens=want["max_tokens"], echo=True, logprobs=3).choices
        self.assertEqual(choice.text, want["prompt"] + want["text"])
        self.assertEqual([choice.text[at:][:len(t)] for at, t in zip(choice.logprobs.text_offset, choice.logprobs.tokens)], choice.logprobs.tokens)
        self.near(choice.logprobs.token_logprobs[1:], [t["logprob"] for t in want["tokens"]])
        self.near([v for top in choice.logprobs.top_logprobs[1:] for v in sorted(top.values(), reverse=True)[:3]], [v for t in want["tokens"] for v in t["top"]])
        stream = lenient.completions.create(model=MODEL, prompt=want["prompt"], max_tokens=want["max_tokens"], stream=True)
        self.assertEqual("".join(chunk.choices[0].text for chunk in stream), want["text"])

    def test_schema(self):
        reply = client.chat.completions.parse(model=MODEL, messages=asks("Describe the weather in Paris."), response_format=Weather, max_tokens=80)
        self.assertIsInstance(reply.choices[0].message.parsed, Weather)

    def test_tools(self):
        messages, tools = asks("What is the weather in Paris?"), [openai.pydantic_function_tool(Weather)]
        with with_tools.chat.completions.stream(model=MODEL, messages=messages, tools=tools, tool_choice="required", parallel_tool_calls=False, max_tokens=80) as stream:
            (choice,) = stream.get_final_completion().choices
        (call,) = choice.message.tool_calls
        self.assertEqual((choice.finish_reason, call.function.name), ("tool_calls", "Weather"))
        self.assertIsInstance(call.function.parsed_arguments, Weather)
        messages += [choice.message, dict(role="tool", tool_call_id=call.id, content="18 degrees")]
        reply = with_tools.chat.completions.create(model=MODEL, messages=messages, tools=tools, tool_choice="none", max_tokens=4)
        self.assertTrue(reply.choices[0].message.content)

    def test_embeddings_match_transformers(self):
        for form in {}, dict(encoding_format="float"):  # by default the client asks for base64
            reply = lenient.embeddings.create(model=MODEL, input=["weft", SERVED["echo"]["prompt"]], **form)
            self.near(reply.data[1].embedding, SERVED["embedding"])

    def test_errors(self):
        for error, param, who, request in [
            (openai.BadRequestError, "top_p", client, dict(top_p=2)),
            (openai.BadRequestError, "messages", client, dict(messages=asks("weft " * 2000), stream=True)),
            (openai.BadRequestError, "tools", client, dict(tools=[openai.pydantic_function_tool(Weather)], tool_choice="required")),
            (openai.NotFoundError, "model", client, dict(model="other")),
            (openai.AuthenticationError, None, client.with_options(api_key="wrong"), {}),
        ]:
            with self.assertRaises(error) as caught:
                who.chat.completions.create(**dict(model=MODEL, messages=asks("Hello")) | request)
            self.assertEqual(caught.exception.param, param)


if __name__ == "__main__":
    unittest.main()
