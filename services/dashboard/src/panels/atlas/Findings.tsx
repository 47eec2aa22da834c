// What enough evidence shows, and what disputes it.
import { Lightbulb, Telescope } from "lucide-react";
import { useState } from "react";
import { call, type Of } from "../../api/client";
import { useChange, useMay, usePages, useRead } from "../../api/queries";
import { Action, Button, LinkButton } from "../../ui/Button";
import { Checkbox, Field, TextArea } from "../../ui/Form";
import { plural, visible, words } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Facts, Page, Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { useOptions } from "../models/useOptions";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";
import { Gate } from "./Gate";
import { Judge } from "./Judge";
import { findingUrl, profileUrl } from "./links";
import { Cautions, Digest, FormDialog } from "./parts";
import { useTitles } from "./traits";

type Finding = Of<"AtlasFinding">;
type Contradiction = Of<"Contradiction">;

const SEARCHING = {
  title: "Search for prior art?",
  detail: "The names of the model and its traits are sent to the public indexes of papers.",
  verb: "Search",
};

export function Findings() {
  const [option, setOption] = useOptions();
  const all = !!option("all");
  const query = usePages("ListAtlasFindings", { all }, (page) => page.findings, { keep: true });
  const disputes = usePages("ListContradictions", {}, (page) => page.contradictions);
  const empty = (
    <Empty icon={Lightbulb} title="There is no finding yet">
      One is made when a model's traits have enough evidence. A whole probe of a model gives that.
    </Empty>
  );
  const older = (
    <Checkbox checked={all} onChange={({ target }) => setOption("all", target.checked ? "yes" : "")}>
      Superseded ones too
    </Checkbox>
  );
  return (
    <>
      <Contradictions contradictions={disputes.data ?? []} />
      <More query={disputes} />
      <Section title="Findings" actions={older}>
        <Loaded query={query} empty={empty}>
          {(findings) => (
            <List label="Findings">
              {findings.map(({ finding_id, title, kind, claims, superseded_by, created_at }) => (
                <Item
                  key={finding_id}
                  name={title}
                  href={findingUrl(finding_id)}
                  marks={superseded_by && <Badge>Superseded</Badge>}
                  aside={<Time at={created_at} />}
                >
                  <span className={style.small}>
                    {words(kind)} · {plural(claims.length, "claim")}
                  </span>
                </Item>
              ))}
            </List>
          )}
        </Loaded>
        <More query={query} />
      </Section>
    </>
  );
}

export function FindingPage({ id }: { id: string }) {
  const query = useRead("GetAtlasFinding", { finding_id: id });
  return (
    <Page title={query.data?.finding?.title ?? "Finding"} parent={["/atlas/findings", "Findings"]}>
      <Loaded query={query}>
        {({ finding, gate, contradictions }) =>
          finding && (
            <>
              <Claims finding={finding} />
              <Contradictions contradictions={contradictions} />
              {gate && (
                <Section
                  title="The gate"
                  note="Of its evidence alone. An edition is also weighed by what people add."
                  actions={<Judge targetId={id} result={gate} />}
                >
                  <Gate result={gate} />
                </Section>
              )}
              <Novelty finding={finding} />
            </>
          )
        }
      </Loaded>
    </Page>
  );
}

function Claims({ finding: { kind, claims, created_at, superseded_by } }: { finding: Finding }) {
  const titleOf = useTitles();
  const note = (
    <>
      {words(kind)}, as found at <Time at={created_at} />.
    </>
  );
  const later = superseded_by.includes("_") && (
    <LinkButton href={findingUrl(superseded_by)}>See what supersedes it</LinkButton>
  );
  return (
    <Section title="Claims" note={note} actions={later}>
      <List label="Claims">
        {claims.map(({ claim_id, text, profile }) => (
          <Item
            key={claim_id}
            name={titleOf(profile?.trait ?? "")}
            href={profile && profileUrl(profile.profile_id)}
            aside={profile && <Digest of={profile.evidence_digest} />}
          >
            <p className="muted">{text}</p>
          </Item>
        ))}
      </List>
    </Section>
  );
}

function Novelty({ finding: { finding_id, novelty } }: { finding: Finding }) {
  const search = useMay("admin") && (
    <Action icon={Telescope} ask={SEARCHING} run={() => call("SearchFindingNovelty", { finding_id })}>
      Search for prior art
    </Action>
  );
  return (
    <Section title="Novelty" note={!novelty?.checked_at && "Prior art has not been searched for."} actions={search}>
      {novelty?.checked_at && (
        <>
          <Facts
            facts={[
              ["Verdict", words(novelty.verdict)],
              [
                "Nearest",
                novelty.nearest && `${visible(novelty.nearest)}, with an overlap of ${novelty.overlap.toFixed(2)}`,
              ],
              ["Compared", plural(novelty.compared, "work")],
              ["Searched", novelty.searched.join(", ")],
              ["Checked", <Time key="checked" at={novelty.checked_at} />],
            ]}
          />
          <Cautions texts={novelty.gaps} />
        </>
      )}
    </Section>
  );
}

function Contradictions({ contradictions }: { contradictions: Contradiction[] }) {
  const admin = useMay("admin");
  const titleOf = useTitles();
  const [resolving, setResolving] = useState<Contradiction>();
  if (!contradictions.length) return null;
  return (
    <Section title="Contradictions" note="Each holds up publishing until an admin resolves it.">
      <List label="Contradictions">
        {contradictions.map((each) => (
          <Item
            key={each.contradiction_id}
            name={[each.model || each.provider, each.trait && titleOf(each.trait)].filter(Boolean).join(": ")}
            marks={<Badge>{each.kind === "note" ? `Note by ${each.raised_by}` : "The provider's reply"}</Badge>}
            aside={admin && <Button onClick={() => setResolving(each)}>Resolve</Button>}
          >
            <p className={style.text}>{visible(each.text)}</p>
          </Item>
        ))}
      </List>
      {resolving && <Resolve id={resolving.contradiction_id} onClose={() => setResolving(undefined)} />}
    </Section>
  );
}

function Resolve({ id, onClose }: { id: string; onClose: () => void }) {
  const resolve = useChange("ResolveContradiction");
  const send = (field: (name: string) => string) =>
    resolve.mutate({ contradiction_id: id, resolution: field("resolution") }, { onSuccess: onClose });
  return (
    <FormDialog title="Resolve this contradiction" verb="Resolve" change={resolve} send={send} onClose={onClose}>
      <Field label="What settled it" hint="It is recorded under your name.">
        <TextArea name="resolution" required data-autofocus />
      </Field>
    </FormDialog>
  );
}
