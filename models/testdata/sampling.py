"""Writes sampling.json: what transformers generates from the tiny Llama under its processors.

Each case has a request under the names of weft's fields. A greedy one has its ids, and
the log-probabilities of each and of the five likeliest. One with a temperature has the
probabilities of its first token. Transformers has no presence or frequency penalty, so
those are a processor of our own, from the formula that OpenAI documents.
"""

import json

import torch

from fixture import HERE, load

# Ten times the tolerance of a logit.
MIN_MARGIN = 1e-3

CASES = [
    {},
    {"RepetitionPenalty": 1.8},
    {"RepetitionPenalty": 0.8},
    {"PresencePenalty": 1.5},
    {"FrequencyPenalty": 0.4},
    {"PresencePenalty": -1.5, "FrequencyPenalty": 0.5},
    {"Bias": {"298": -100, "30": 3.5, "299": 2}},
    {"Bias": {"96": 6, "298": 2.5}, "RepetitionPenalty": 1.6, "PresencePenalty": 0.3, "FrequencyPenalty": 0.5},
    {"Temperature": 1.3, "MinP": 0.15},
    {"Temperature": 2, "TopK": 30, "TopP": 0.8, "MinP": 0.25, "RepetitionPenalty": 2, "Bias": {"96": 8}},
]


def answer(model, prompt, request):
    def counted(ids, scores):
        counts = torch.bincount(ids[0, len(prompt) :], minlength=scores.shape[1])
        return scores - counts * request.get("FrequencyPenalty", 0) - (counts > 0) * request.get("PresencePenalty", 0)

    samples = "Temperature" in request
    settings = {"repetition_penalty": float(request.get("RepetitionPenalty", 1))}
    if "Bias" in request:
        settings["sequence_bias"] = [[[int(id)], float(bias)] for id, bias in request["Bias"].items()]
    if samples:
        settings |= {"temperature": float(request["Temperature"]), "min_p": request["MinP"]}
        settings |= {"top_k": request.get("TopK", 0), "top_p": request.get("TopP", 1.0)}
    out = model.generate(
        torch.tensor([prompt]),
        do_sample=samples,
        max_new_tokens=1 if samples else 24,
        logits_processor=[counted],
        return_dict_in_generate=True,
        output_scores=True,
        output_logits=True,
        **settings,
    )
    scores = torch.cat(out.scores)
    if samples:
        return {"Probabilities": {id: round(p, 6) for id, p in enumerate(scores[0].softmax(0).tolist()) if p > 0}}
    best = scores.topk(2).values
    assert (best[:, 0] - best[:, 1]).min() > MIN_MARGIN, request
    ids = out.sequences[0, len(prompt) :].tolist()
    if request and len(request) < 4:
        return {"IDs": ids}
    likelihoods = []
    for id, row in zip(ids, torch.cat(out.logits).log_softmax(1), strict=True):
        top = [{"ID": other, "LogProb": round(float(row[other]), 6)} for other in row.topk(5).indices.tolist()]
        likelihoods.append({"LogProb": round(float(row[id]), 6), "Top": top})
    return {"IDs": ids, "LogProbs": likelihoods}


if __name__ == "__main__":
    model = load(HERE / "llama")
    model.generation_config.eos_token_id = None
    prompt = json.loads((HERE / "llama" / "expected.json").read_text())["prompt_ids"]
    lines = (json.dumps({"Request": request} | answer(model, prompt, request), separators=(",", ":")) for request in CASES)
    (HERE / "sampling.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
