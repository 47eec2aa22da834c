// One trait of one model: its value, its history, and the evidence for both.
import { Link } from "wouter";
import type { Reply } from "../../api/client";
import { useRead } from "../../api/queries";
import { count, plural, words } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Card, Facts, Figures, Page, Section } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import style from "./Atlas.module.css";
import { History } from "./History";
import { probeUrl, traitsUrl } from "./links";
import { Notes } from "./Notes";
import { Observations } from "./Observations";
import { Cautions, Digest, Standing } from "./parts";
import { amount, interval, isExpired, isThin, modelOf, type Profile, reading, type Trait } from "./traits";

type Details = Reply<"GetAtlasProfile">;

const SOURCES = { "": "", traffic: "Calls", probe: "Probe", private_probe: "Private set" };

export function ProfilePage({ id }: { id: string }) {
  const query = useRead("GetAtlasProfile", { profile_id: id });
  return (
    <Page title={query.data?.trait?.title ?? "Trait"} parent={["/atlas", "Atlas"]}>
      <Loaded query={query}>
        {({ profile, trait, ...rest }) => profile && trait && <Shown profile={profile} trait={trait} {...rest} />}
      </Loaded>
    </Page>
  );
}

function Shown({ profile, trait, ...details }: Details & { profile: Profile; trait: Trait }) {
  const model = modelOf(profile);
  const { category, drifted_at, value_before } = profile;
  return (
    <>
      <div className="stack">
        <p className={style.flowing}>
          <Link href={traitsUrl(model)}>{model}</Link>, in {category ? words(category).toLowerCase() : "all"} work.{" "}
          <span className="muted">
            {trait.meaning} {words(trait.direction)} is better.
          </span>
        </p>
        <Standing profile={profile} />
        <Cautions texts={doubts(profile, trait)} />
        <Card>
          <Figures
            figures={[
              ["Estimate", words(reading(trait, profile))],
              ["95% interval", interval(trait, profile)],
              [drifted_at ? "Samples since the drift" : "Samples", count(profile.samples)],
            ]}
          />
        </Card>
      </div>
      <Section title="History" note={details.history_shortened && "Earlier windows are left out."}>
        <History trait={trait} points={details.history} />
      </Section>
      <Section title="Evidence">
        <Facts
          facts={[
            [
              "Drifted",
              drifted_at && (
                <>
                  <Time at={drifted_at} />
                  {value_before !== undefined && `, from ${amount(trait, value_before)}`}
                </>
              ),
            ],
            ["Last measured", <Time key="last" at={profile.window_ended} />],
            [isExpired(profile) ? "Expired" : "Expires", <Time key="expiry" at={profile.expires_at} />],
            ["Needs", `${plural(trait.min_samples, "sample")}, and ${trait.strong_samples} to be strong`],
            ["Endpoint", <Digest key="endpoint" of={profile.subject?.endpoint ?? ""} />],
            ["Evidence digest", <Digest key="digest" of={profile.evidence_digest} />],
          ]}
        />
        <Windows trait={trait} {...details} />
      </Section>
      <Notes notes={details.notes} model={model} trait={trait.key} profileId={profile.profile_id} />
      {trait.source === "traffic" && <Observations model={model} />}
    </>
  );
}

function doubts(profile: Profile, trait: Trait): string[] {
  const more = trait.source === "probe" ? "Another probe" : "More use";
  return [
    profile.one_user && "It rests on one user's calls. On a server with several users, no one of them decides a trait.",
    isThin(profile) &&
      profile.samples < trait.min_samples &&
      `It has ${profile.samples} of the ${trait.min_samples} samples that it needs. ${more} would add to them.`,
    isExpired(profile) && `Routing ignores it, since it has expired. ${more} would renew it.`,
    profile.at_least && "The probe ended before the model failed, so the true value may be far higher.",
  ].filter((text) => typeof text === "string");
}

function Windows({ trait, windows, history }: Details & { trait: Trait }) {
  const points = new Map(history.map((point) => [point.window_id, point]));
  return (
    <details className={style.fold} open={windows.length <= 10}>
      <summary>The {plural(windows.length, "window")} that it rests on</summary>
      <Table
        label="Windows of evidence"
        rows={windows.toReversed()}
        rowKey={({ window_id }) => window_id}
        columns={[
          {
            name: "Ended",
            kind: "main",
            cell: ({ ended, probe_id }) =>
              probe_id ? (
                <Link href={probeUrl(probe_id)}>
                  <Time at={ended} />
                </Link>
              ) : (
                <Time at={ended} />
              ),
          },
          {
            name: "From",
            minor: true,
            cell: ({ source, seed, local_only, one_user }) => (
              <span className="row">
                {SOURCES[source]}
                {seed && <span className="muted">seed {seed}</span>}
                {local_only && <Badge>Local-only</Badge>}
                {one_user && <Badge>One user</Badge>}
              </span>
            ),
          },
          { name: "Suite", minor: true, cell: ({ suite_digest }) => suite_digest && <Digest of={suite_digest} /> },
          { name: "Samples", kind: "number", minor: true, cell: ({ samples }) => count(samples.length) },
          {
            name: "Measured",
            kind: "number",
            cell: ({ window_id, censored }) => {
              const point = points.get(window_id);
              return (
                point && (
                  <>
                    {point.drifted && <Badge tone="accent">Drift</Badge>}{" "}
                    {reading(trait, { value: point.measured, at_least: censored.length > 0 })}
                  </>
                )
              );
            },
          },
        ]}
      />
    </details>
  );
}
