// One edition: its report, what the gate makes of it, and its way out.
import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { Download, ExternalLink, Pencil, RefreshCw, ShieldCheck } from "lucide-react";
import { useState } from "react";
import { call, type Of } from "../../api/client";
import { useMay, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { download, fromBase64 } from "../../ui/download";
import { bytes, count, visible, words } from "../../ui/format";
import { Badge, Status, Time } from "../../ui/Marks";
import { Card, Facts, Figures, Page, Section } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";
import { EditFront, Replies } from "./Front";
import { Gate } from "./Gate";
import { Judge } from "./Judge";
import { Publishing } from "./Publishing";
import { Digest } from "./parts";

type Edition = Of<"AtlasEdition">;

export function EditionPage({ id }: { id: string }) {
  const query = useRead("GetEdition", { edition_id: id });
  return (
    <Page title={visible(query.data?.front?.title || "Edition")} parent={["/atlas/editions", "Editions"]}>
      <Loaded query={query}>
        {(edition) => (
          <>
            <About edition={edition} />
            {edition.kind !== "snapshot" && <Weighed edition={edition} />}
            {edition.kind === "candidate" && <Publishing key={edition.digest} edition={edition} />}
            <Replies edition={edition} />
            <Files key={`files ${edition.digest}`} edition={edition} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

async function save({ edition_id }: Edition, name: string) {
  download(name, [fromBase64((await call("GetEditionFile", { edition_id, name })).data)]);
}

async function show({ edition_id }: Edition, name: string) {
  // Opened before the link is asked for, since a browser blocks a tab that opens long after the click.
  const tab = window.open();
  if (!tab) throw new Error("The browser did not allow a new tab. Download the file instead.");
  tab.opener = null;
  try {
    tab.location.replace(new URL((await call("LinkEditionFile", { edition_id, name })).url, location.href));
  } catch (error) {
    tab.close();
    throw error;
  }
}

function About({ edition }: { edition: Edition }) {
  const { kind, front, period, revision } = edition;
  const [editing, setEditing] = useState(false);
  const authors = front?.authors.map(({ name, affiliation }) => name + (affiliation && ` (${affiliation})`));
  return (
    <div className="stack">
      <div className="row wrap">
        <Action look="primary" icon={ExternalLink} run={() => show(edition, "atlas.html")}>
          Open the report
        </Action>
        <Action icon={Download} run={() => save(edition, "atlas.zip")}>
          Download all
        </Action>
        {useMay("admin") && (
          <Button icon={Pencil} onClick={() => setEditing(true)}>
            Edit
          </Button>
        )}
      </div>
      <Card>
        <Figures
          figures={[
            ["Kind", words(kind)],
            ["Models", count(edition.model_count)],
            ["Claims", count(edition.claim_count)],
            ["Too little evidence", count(edition.thin_count)],
          ]}
        />
      </Card>
      {front?.summary && <p className={style.text}>{visible(front.summary)}</p>}
      <Facts
        facts={[
          ["Authors", visible(authors?.join(", ") || "None named")],
          ["Licence", visible(front?.license ?? "")],
          ["Disclosure", visible(front?.disclosure ?? "")],
          ["Period", period],
          ["Evidence taken", <Time key="taken" at={edition.created_at} />],
          [
            "Digest",
            <>
              <Digest of={edition.digest} /> {revision > 1 && <Badge>Revision {revision}</Badge>}
            </>,
          ],
        ]}
      />
      {editing && <EditFront edition={edition} onClose={() => setEditing(false)} />}
    </div>
  );
}

function Weighed({ edition: { edition_id, kind, digest } }: { edition: Edition }) {
  // Weighing replays every claim, so it follows these cheap reads and not each pushed change.
  const judged = useRead("ListGateJudgements", { limit: 1 });
  const disputed = useRead("ListContradictions", {});
  const query = useQuery({
    queryKey: ["WeighEdition", digest, judged.data, disputed.data],
    queryFn: ({ signal }) => call("WeighEdition", { edition_id }, signal),
    enabled: !judged.isPending && !disputed.isPending,
    meta: { fixed: true },
    gcTime: 0,
    placeholderData: keepPreviousData,
  });
  const actions = query.data && (
    <>
      <Button icon={RefreshCw} busy={query.isFetching} onClick={() => void query.refetch()}>
        Weigh again
      </Button>
      <Judge targetId={edition_id} result={query.data} />
    </>
  );
  const note = kind === "draft" && "A draft shows what a candidate would need. It cannot be published itself.";
  return (
    <Section title="The gate" note={note} actions={actions}>
      <Loaded query={query}>{(result) => <Gate result={result} />}</Loaded>
    </Section>
  );
}

function Files({ edition }: { edition: Edition }) {
  const verify = useMutation({ mutationFn: () => call("VerifyEdition", { edition_id: edition.edition_id }) });
  const button = (
    <Button icon={ShieldCheck} busy={verify.isPending} onClick={() => verify.mutate()}>
      Verify
    </Button>
  );
  return (
    <Section title="Files" note="Verifying computes every digest and figure again." actions={button}>
      <Problem error={verify.error} />
      {verify.data && (
        <>
          <p role="status">
            <Status tone={verify.data.verified ? "good" : "bad"}>
              {verify.data.verified ? "Verified" : "It does not verify"}
            </Status>
          </p>
          <List label="Checks">
            {verify.data.checks.map(({ name, passed, details }) => (
              <Item
                key={name}
                name={words(name)}
                marks={<Badge tone={passed ? "good" : "bad"}>{passed ? "Passed" : "Failed"}</Badge>}
              >
                <p className={`${style.text} muted`}>{visible(details.join("\n"))}</p>
              </Item>
            ))}
          </List>
        </>
      )}
      <Table
        label="Files"
        rows={edition.files}
        rowKey={({ name }) => name}
        columns={[
          { name: "Name", kind: "main", cell: ({ name }) => name },
          { name: "SHA3-256", minor: true, cell: ({ digest }) => <Digest of={digest} /> },
          { name: "Size", kind: "number", minor: true, cell: ({ size }) => bytes(size) },
          {
            name: "Get",
            kind: "number",
            cell: ({ name }) => (
              <>
                {/\.(html|pdf)$/.test(name) && (
                  <Action icon={ExternalLink} label={`Open ${name}`} run={() => show(edition, name)} />
                )}
                <Action icon={Download} label={`Download ${name}`} run={() => save(edition, name)} />
              </>
            ),
          },
        ]}
      />
    </Section>
  );
}
