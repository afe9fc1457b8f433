"""Writes served.json: what transformers answers, in float32, where the tests ask weft serve.

It needs torch and transformers 5.
"""
import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL, TOP = "HuggingFaceTB/SmolLM2-135M-Instruct", 3
MIN_MARGIN = 5e-3  # between two logits whose order a test relies on
CHATS = [
    dict(max_tokens=24, messages=[dict(role="user", content="What is the capital of France?")]),
    dict(max_tokens=12, repetition_penalty=1.3, messages=[
        dict(role="system", content="You are a weaver."),
        dict(role="user", content="Name a tool of yours."),
        dict(role="assistant", content="The loom."),
        dict(role="user", content="What does the loom do with the naïve 糸?"),
    ]),
]
TEXT = "The warp runs the length of the cloth, and the"

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, attn_implementation="eager")


def tokens(ids, start):
    """The model's own log-probabilities of the ids from start on."""
    rows = model(torch.tensor([ids])).logits[0].double().log_softmax(-1)[start - 1:-1]
    return [dict(token=tokenizer.decode(id), logprob=round(row[id].item(), 6), top=[round(v, 6) for v in row.topk(TOP).values.tolist()])
            for id, row in zip(ids[start:], rows)]


def continued(prompt, max_tokens, **settings):
    out = model.generate(torch.tensor([prompt]), attention_mask=torch.ones(1, len(prompt)), max_new_tokens=max_tokens, do_sample=False,
                         output_scores=True, return_dict_in_generate=True, **settings)
    assert all(-scores[0].topk(2).values.diff() > MIN_MARGIN for scores in out.scores), "a choice is too close to call"
    ids = out.sequences[0].tolist()
    finish = "stop" if ids[-1] == tokenizer.eos_token_id else "length"
    return ids, dict(prompt_tokens=len(prompt), text=tokenizer.decode(ids[len(prompt):], skip_special_tokens=True), finish=finish)


def chat(messages, **settings):
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    ids, answer = continued(prompt, **settings)
    return dict(messages=messages, **settings, **answer, tokens=tokens(ids, len(prompt)))


with torch.inference_mode():
    prompt = tokenizer.encode(TEXT)
    ids, answer = continued(prompt, 6)
    state = model.model(torch.tensor([prompt])).last_hidden_state[0, -1]
    served = dict(
        model=MODEL,
        chats=[chat(**c) for c in CHATS],
        echo=dict(prompt=TEXT, max_tokens=6, **answer, tokens=tokens(ids, 1)),
        embedding=[round(v, 5) for v in state.tolist()],
    )
Path(__file__).with_name("served.json").write_text(json.dumps(served, ensure_ascii=False) + "\n", "utf-8")
