// A candidate's way out: a dry run, the request to two approvers, and packages for the venues that take no API call.
import { useMutation } from "@tanstack/react-query";
import { Download, Eye, Send } from "lucide-react";
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useChange, useMay } from "../../api/queries";
import { Button } from "../../ui/Button";
import { confirm } from "../../ui/Dialog";
import { download } from "../../ui/download";
import { Status } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Problem } from "../../ui/States";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";
import { Deliveries, DeliveryList, venueName } from "./Deliveries";
import { Cautions } from "./parts";

type Props = { edition: Of<"AtlasEdition"> };

export function Publishing({ edition }: Props) {
  const [admin, approver] = [useMay("admin"), useMay("approver")];
  return (
    <>
      {admin && <DryRun edition={edition} />}
      {approver && <Deliveries editionId={edition.edition_id} />}
      {admin && <Packages edition={edition} />}
    </>
  );
}

function DryRun({ edition: { edition_id } }: Props) {
  const [trial, sending] = [useChange("PublishEdition"), useChange("PublishEdition")];
  const plan = trial.data;
  const planned = plan?.deliveries.filter(({ status }) => status === "planned") ?? [];
  function tryIt() {
    sending.reset();
    trial.mutate({ edition_id });
  }
  async function send() {
    const channels = planned.map(({ channel }) => channel);
    const detail = `Once two approvers agree, it goes to ${channels.map(venueName).join(", ")}. That cannot be undone.`;
    if (await confirm({ title: "Ask to publish this edition?", detail, verb: "Ask the approvers" })) {
      sending.mutate({ edition_id, channels, digest: plan?.digest, send: true }, { onSuccess: () => trial.reset() });
    }
  }
  const button = (
    <Button icon={Eye} busy={trial.isPending} onClick={tryIt}>
      Dry run
    </Button>
  );
  return (
    <Section title="Publishing" note="A dry run shows what would go where, and sends nothing." actions={button}>
      <Problem error={trial.error} />
      {plan && (
        <>
          <Cautions texts={plan.missing} />
          {plan.deliveries.length > 0 && <DeliveryList label="What would be sent" deliveries={plan.deliveries} open />}
          {planned.length > 0 && !plan.missing.length && (
            <div className="row wrap">
              <Button look="primary" icon={Send} busy={sending.isPending} onClick={send}>
                Ask two approvers
              </Button>
              <Problem error={sending.error} />
            </div>
          )}
        </>
      )}
      {sending.data?.approval_id && (
        <p role="status">
          The approvers have <Link href={`/approvals/${sending.data.approval_id}`}>the request</Link>.
        </p>
      )}
    </Section>
  );
}

function Packages({ edition: { edition_id } }: Props) {
  const write = useMutation({ mutationFn: () => call("GetVenuePackages", { edition_id }) });
  const button = (
    <Button busy={write.isPending} onClick={() => write.mutate()}>
      Write the packages
    </Button>
  );
  return (
    <Section title="Other venues" note="Texts for arXiv, OpenReview and others, for you to send." actions={button}>
      <Problem error={write.error} />
      {write.data && (
        <List label="Packages">
          {write.data.packages.map(({ venue, missing, notes, files, edition_files }) => (
            <Item
              key={venue}
              name={venueName(venue)}
              marks={<Status tone={missing.length ? "warn" : "good"}>{missing.length ? "Not ready" : "Ready"}</Status>}
            >
              <div className="stack">
                <Cautions texts={missing} />
                <p className={style.small}>
                  {notes.join(" ")} {edition_files.length > 0 && `It goes with ${edition_files.join(", ")}.`}
                </p>
                <div className="row wrap">
                  {files.map(({ name, text }) => (
                    <Button key={name} icon={Download} onClick={() => download(name, [text])}>
                      {name}
                    </Button>
                  ))}
                </div>
              </div>
            </Item>
          ))}
        </List>
      )}
    </Section>
  );
}
