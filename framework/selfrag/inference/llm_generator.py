"""Self-RAG over any chat model: it writes each candidate, and the domain's critic supplies the reflection tokens."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from selfrag import tokens
from selfrag.domain.prompts import Prompts
from selfrag.models.chat_cache import CHARACTERS_PER_TOKEN, CachedChat
from selfrag.records import Case, Passage
from selfrag.segments import Candidate, Generation, GenerationRequest, Probs, Request, Step
from selfrag.settings.schema import AnswerSettings
from selfrag.text.claims import parsed_claims
from selfrag.text.llm_replies import answer_in
from selfrag.text.sentences import whole_sentences

Critic = Callable[[Sequence[Case]], Sequence[Probs]]
# IsUse is trained on answers from a passage. Any other reply gets the middle grade, as from an instruct generator.
_MIDDLE_UTILITY = (0.0, 0.0, 1.0, 0.0, 0.0)
_EPSILON = 1e-6


@dataclass(frozen=True)
class LlmAnswer:
    """``rejected`` says why ``text`` is no answer. ``tokens``, of the prompt and the reply, are estimated."""

    text: str
    rejected: str
    tokens: int


@dataclass(frozen=True)
class LlmWriter:
    """A chat server's model, answering by the plugin's ``answer.jinja``."""

    chat: CachedChat
    prompts: Prompts
    answer: AnswerSettings
    max_tokens: int

    def write(self, asked: Sequence[tuple[str, Sequence[Passage]]]) -> list[LlmAnswer]:
        """An answer to each question, from its passages."""
        prompts = [self.prompts.render_answer(q, [p.content for p in passages], self.answer) for q, passages in asked]
        replies = self.chat.replies(prompts, self.max_tokens, label="writing answers" * (len(prompts) > 32))
        declined = "it names none of the choices" if self.answer.choices else "it declines to answer"
        answers = []
        for prompt, reply in zip(prompts, replies, strict=True):
            text = answer_in(whole_sentences(reply.text) if reply.cut else reply.text, self.answer.choices)
            size = (len(prompt) + len(reply.text)) // CHARACTERS_PER_TOKEN
            answers.append(LlmAnswer(text or reply.text, "" if text else reply.fault or declined, size))
        return answers

    def generate(self, requests: Sequence[GenerationRequest]) -> list[Generation]:
        """Whole answers for the strategies, with no probabilities. One that is rejected has no words."""
        answers = self.write([(request.instruction, request.passages) for request in requests])
        return [Generation(() if each.rejected else (each.text,), (), 1.0, each.tokens) for each in answers]


@dataclass(frozen=True)
class LlmGenerator:
    """A reply is one segment. It has no log-probability, so that term of the score is the same for every candidate."""

    writer: LlmWriter
    critic: Critic

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        """The critic's Retrieve probabilities. There is no passage yet to continue with."""
        gates = self.critic([Case("retrieve", instruction) for instruction in instructions])
        return [(no / (total := max(no + yes, _EPSILON)), yes / total, 0.0) for no, yes, _ in gates]

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        """A reply with no passage is as likely to be sound as the gate is sure that it needed none."""
        answers = self.writer.write([(r.instruction, [r.passage] if r.passage else []) for r in requests])
        pairs = list(zip(requests, answers, strict=True))
        cited = [(r.instruction, r.passage, "" if a.rejected else a.text) for r, a in pairs if r.passage]
        grades, gates = (
            iter(critique(self.critic, cited)),
            iter(self.gates([r.instruction for r in requests if not r.passage])),
        )
        candidates = []
        for request, answer in pairs:
            relevance, support, utility = next(grades) if request.passage else (None, None, _MIDDLE_UTILITY)
            log_prob = 0.0 if request.passage else math.log(max(next(gates)[0], _EPSILON))
            labels = tokens.RELEVANT if relevance else None, tokens.likeliest("support", support) if support else None
            step = Step(request.mode, answer.text, request.passage, *labels)
            graded = Candidate(step, log_prob, relevance, support, utility, None, answer.tokens)
            candidates.append(replace(graded, external=True, rejected=answer.rejected))
        return candidates

    def grades(self, requests: Sequence[Request], texts: Sequence[str]) -> list[tuple[Probs, Probs]]:
        """IsRel of each request's passage, and IsSup of the given text."""
        cited = [(r.instruction, r.passage, text) for r, text in zip(requests, texts, strict=True) if r.passage]
        return [(relevance, support) for relevance, support, _ in critique(self.critic, cited)]


def critique(critic: Critic, cited: Sequence[tuple[str, Passage, str]]) -> list[tuple[Probs, Probs, Probs]]:
    """IsRel, IsSup and IsUse of each question, passage and answer, in one batch. Each sentence is judged alone."""
    cases = []
    for question, passage, text in cited:
        claims = [claim.statement for claim in parsed_claims(text) if claim.statement]
        supports = [Case("support", question, passage.content, sentence=claim) for claim in claims]
        utility = [Case("utility", question, sentence=" ".join(claims))] if claims else []
        cases.append([Case("relevance", question, passage.content), *utility, *supports])
    results, grades = iter(critic([case for each in cases for case in each])), []
    for each in cases:
        relevance, *rest = islice(results, len(each))
        grades.append((relevance, _joint_support(rest[1:]), rest[0] if rest else (1.0, 0.0, 0.0, 0.0, 0.0)))
    return grades


def _joint_support(sentences: Sequence[Probs]) -> Probs:
    """Fully supported as far as its weakest sentence is, unsupported as far as its strongest is, and else partly."""
    fully, none = min((p[0] for p in sentences), default=0.0), min((p[2] for p in sentences), default=1.0)
    return fully, max(1 - fully - none, 0.0), none
