// All that has been measured of one model.
import { FlaskConical } from "lucide-react";
import { Link } from "wouter";
import { useMay, usePages } from "../../api/queries";
import { LinkButton } from "../../ui/Button";
import { count, words } from "../../ui/format";
import { Page, Section } from "../../ui/Page";
import { Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";
import { modelUrl } from "../models/links";
import stacked from "../models/stacked.module.css";
import { useOptions } from "../models/useOptions";
import { Unmeasured } from "./HeatMap";
import { newProbeUrl, profileUrl } from "./links";
import { Notes } from "./Notes";
import { Observations } from "./Observations";
import { Standing } from "./parts";
import { interval, type Profile, reading, type Trait, useProfiles } from "./traits";

export function ModelPage() {
  const model = useOptions()[0]("name");
  const query = useProfiles({ model, all_categories: true });
  const notes = usePages("ListAtlasNotes", { model }, (page) => page.notes);
  const probe = useMay("admin") && <LinkButton icon={FlaskConical} label="Probe it" href={newProbeUrl(model)} />;
  return (
    <Page title={model || "Model"} parent={["/atlas", "Atlas"]} actions={probe}>
      <Loaded query={query}>
        {({ traits, profiles }) => {
          const own = profiles.filter(({ subject }) => subject?.model === model);
          if (!own.length) return <Unmeasured model={model} />;
          const several = new Set(own.map(({ subject }) => subject?.endpoint)).size > 1;
          const groups = Map.groupBy(
            own.toSorted((a, b) => a.category.localeCompare(b.category)),
            ({ category, subject }) =>
              `${words(category) || "All work"}${several ? `, at ${subject?.endpoint.slice(0, 6)}` : ""}`,
          );
          return (
            <>
              <p className="muted">
                The catalog has <Link href={modelUrl(model)}>its prices, and what these traits change</Link>.
              </p>
              {[...groups].map(([title, here]) => (
                <Section key={title} title={title}>
                  <Traits label={`Traits: ${title}`} traits={traits} profiles={here} />
                </Section>
              ))}
              <Loaded query={notes}>{(notes) => <Notes notes={notes} model={model} />}</Loaded>
              <More query={notes} />
              <Observations model={model} />
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

function Traits({ label, traits, profiles }: { label: string; traits: Trait[]; profiles: Profile[] }) {
  const rows = traits.flatMap((trait) =>
    profiles.filter((profile) => profile.trait === trait.key).map((profile) => ({ trait, profile })),
  );
  return (
    <div className={stacked.stacked}>
      <Table
        label={label}
        rows={rows}
        rowKey={({ profile }) => profile.profile_id}
        columns={[
          {
            name: "Trait",
            kind: "main",
            cell: ({ trait, profile }) => <Link href={profileUrl(profile.profile_id)}>{trait.title}</Link>,
          },
          { name: "Estimate", kind: "number", cell: ({ trait, profile }) => reading(trait, profile) },
          { name: "95% interval", kind: "number", minor: true, cell: ({ trait, profile }) => interval(trait, profile) },
          { name: "Samples", kind: "number", minor: true, cell: ({ profile }) => count(profile.samples) },
          { name: "Evidence", cell: ({ profile }) => <Standing profile={profile} /> },
        ]}
      />
    </div>
  );
}
