// How new a claim is, with the evidence for saying so.
import { useMutation } from "@tanstack/react-query";
import { Lightbulb, Trash2 } from "lucide-react";
import type { FormEvent } from "react";
import { useLocation } from "wouter";
import { create } from "zustand";
import { call, type Of } from "../../api/client";
import { refresh, useMay, usePages, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Checkbox, Field, TextArea } from "../../ui/Form";
import { plural } from "../../ui/format";
import { Badge, Ticks, Time } from "../../ui/Marks";
import { Facts, Page, Section } from "../../ui/Page";
import { Empty, Loaded, More, Problem } from "../../ui/States";
import { gist } from "../runs/wording";
import { textUrl } from "./links";
import { indexName } from "./names";
import { Caution, Item, List, Score } from "./parts";
import style from "./Research.module.css";
import { Statuses } from "./Statuses";
import { Byline, LocalBadge, Notices, titleOf } from "./Work";

const VERDICTS = {
  "": ["neutral", "Unknown", ""],
  novel: ["good", "Novel", "Every source that is on answered, and nothing that they gave is close."],
  similar: ["accent", "Similar", "There is related work, though no close match."],
  known: ["neutral", "Known", "A close match was found."],
  incomplete: ["warn", "Incomplete", "The search had gaps, so this does not show that the claim is new."],
} as const;
const DELETING = { title: "Delete this check?", detail: "Its evidence goes with it.", verb: "Delete" };
const BLANK = { text: "", local_only: false };

// A look at another tab loses nothing.
const useClaim = create(() => BLANK);

export function Novelty() {
  const checks = usePages("ListAssessments", {}, (page) => page.assessments);
  const empty = (
    <Empty icon={Lightbulb} title="No checks yet">
      A check finds the works that are nearest to a claim, and keeps the evidence.
    </Empty>
  );
  return (
    <>
      {useMay("member") && <Assess />}
      <Loaded query={checks} empty={empty}>
        {(checks) => (
          <List label="Novelty checks">
            {checks.map((check) => (
              <Item
                key={check.assessment_id}
                name={gist(check.text) + (check.text.length > 300 ? "…" : "")}
                href={`/research/novelty/${check.assessment_id}`}
                marks={<LocalBadge of={check} />}
                aside={
                  <>
                    <Badge tone={VERDICTS[check.verdict][0]}>{VERDICTS[check.verdict][1]}</Badge>
                    <Time at={check.created_at} />
                  </>
                }
              />
            ))}
          </List>
        )}
      </Loaded>
      <More query={checks} />
    </>
  );
}

function Assess() {
  const [, go] = useLocation();
  const claim = useClaim();
  const assess = useMutation({
    mutationFn: () => call("AssessNovelty", claim),
    onSuccess: () => {
      useClaim.setState({ text: "" });
      void refresh();
    },
  });
  function submit(event: FormEvent) {
    event.preventDefault();
    if (assess.isPending) return;
    assess.mutate(undefined, { onSuccess: ({ assessment_id }) => go(`/research/novelty/${assessment_id}`) });
  }
  const hint = claim.local_only
    ? "Only your library is searched, which cannot show that a claim is novel."
    : "Its key words are sent to the scholarly indexes that are on.";
  return (
    <form className="stack" onSubmit={submit}>
      <Field label="A claim or an abstract" hint={hint}>
        <TextArea required value={claim.text} onChange={({ target }) => useClaim.setState({ text: target.value })} />
      </Field>
      <div className="row wrap">
        <Button look="primary" type="submit" icon={Lightbulb} busy={assess.isPending}>
          Check its novelty
        </Button>
        <Checkbox
          checked={claim.local_only}
          onChange={({ target }) => useClaim.setState({ local_only: target.checked })}
        >
          Local only
        </Checkbox>
        <Problem error={assess.error} />
      </div>
    </form>
  );
}

export function AssessmentPage({ id }: { id: string }) {
  const [, go] = useLocation();
  const check = useRead("GetAssessment", { assessment_id: id });
  async function remove() {
    await call("DeleteAssessment", { assessment_id: id });
    go("/research/novelty");
  }
  const actions = useMay("member") && check.data && (
    <Action icon={Trash2} label="Delete the check" ask={DELETING} run={remove} />
  );
  return (
    <Page title="Evidence" parent={["/research/novelty", "Novelty"]} actions={actions}>
      <Loaded query={check}>{(check) => <Evidence check={check} />}</Loaded>
    </Page>
  );
}

function Evidence({ check }: { check: Of<"NoveltyAssessment"> }) {
  const { verdict, gaps, nearest, terms, compared, queries } = check;
  const [, word, meaning] = VERDICTS[verdict];
  const scale = terms && `Similar from ${terms.similar_from}, and known from ${terms.known_from}.`;
  return (
    <div className={style.reading}>
      <p className={style.question}>{check.text}</p>
      <div className={style.head}>
        <p className={style.title}>{word}</p>
        <p>{meaning}</p>
        {gaps.length > 0 && (
          <Caution>
            {gaps.map((gap) => (
              <p key={gap}>
                <Ticks text={gap} />
              </p>
            ))}
          </Caution>
        )}
      </div>
      {nearest.length > 0 && (
        <Section
          title="Nearest works"
          note={`Of ${plural(compared, "work")} compared. An overlap is no probability. ${scale ?? ""}`}
        >
          <List label="Nearest works">
            {nearest.map(({ work, passage, indexes, score, lexical, semantic }, place) => (
              <Item
                key={place}
                name={titleOf({ ...passage, work })}
                href={passage?.text_id && textUrl(passage.text_id, { start: passage.start, end: passage.end })}
                marks={<Notices work={work} />}
                aside={<Score name="Overlap" value={score} />}
              >
                <Byline of={{ ...passage, work }}>
                  <span>From {indexes.map(indexName).join(", ")}</span>
                  <span>
                    Words {lexical.toFixed(2)}
                    {check.embedder && `, meaning ${semantic.toFixed(2)}`}
                  </span>
                </Byline>
                <p className={style.excerpt}>{passage?.text || work?.abstract}</p>
              </Item>
            ))}
          </List>
        </Section>
      )}
      <Section title="The search">
        <Statuses statuses={check.statuses} />
        <Facts
          facts={[
            ...[...new Set(queries.map(({ index }) => index))].map(
              (index) =>
                [
                  indexName(index),
                  queries
                    .filter((it) => it.index === index)
                    .map(({ query }, place) => (
                      <div key={place}>
                        <code>{query}</code>
                      </div>
                    )),
                ] as const,
            ),
            ["Weights", terms && `${terms.lexical_weight} for words, ${terms.semantic_weight} for meaning`],
            ["Embedding model", check.embedder || "None"],
            ["Checked", <Time key="" at={check.created_at} />],
          ]}
        />
      </Section>
    </div>
  );
}
