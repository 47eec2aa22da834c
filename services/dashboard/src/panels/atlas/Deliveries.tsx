// What has been sent where, and what still waits.
import { Send } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { useChange, useMay, usePages } from "../../api/queries";
import { Button, LinkButton } from "../../ui/Button";
import { Code } from "../../ui/Code";
import { Choices, Field, Input } from "../../ui/Form";
import { visible, words } from "../../ui/format";
import { Status, Ticks, Time } from "../../ui/Marks";
import { Facts, Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";
import { editionUrl } from "./links";
import { Address, Digest, FormDialog } from "./parts";

type Delivery = Of<"AtlasDelivery">;

const STATUSES = {
  "": ["neutral", "Unknown"],
  planned: ["neutral", "Would be sent"],
  awaiting_approval: ["warn", "Waits for two approvers"],
  queued: ["accent", "Queued"],
  sending: ["accent", "Sending"],
  delivered: ["good", "Delivered"],
  unknown: ["warn", "May have arrived"],
  failed: ["bad", "Failed"],
  stopped: ["neutral", "Stopped"],
} as const;
const OUTCOMES = [
  ["arrived", "It arrived"],
  ["not_arrived", "It did not"],
] as const;
const NAMES = ["GitHub", "arXiv", "OpenReview", "LinkedIn", "Hacker News", "ResearchGate", "YouTube"];

export function venueName(venue: string): string {
  return NAMES.find((name) => name.replace(" ", "").toLowerCase() === venue) ?? words(venue);
}

/** One edition's, which takes no room until there are some, or all. */
export function Deliveries({ editionId }: { editionId?: string }) {
  const query = usePages("ListDeliveries", { edition_id: editionId }, (page) => page.deliveries);
  if (editionId && !query.data?.length && !query.error) return null;
  const empty = (
    <Empty icon={Send} title="Nothing has been published">
      Publishing starts with a dry run on a candidate's page, and needs two approvers.
      <LinkButton href="/atlas/editions?kind=candidate">See the candidates</LinkButton>
    </Empty>
  );
  const list = (
    <>
      <Loaded query={query} empty={empty}>
        {(deliveries) => <DeliveryList label="Deliveries" deliveries={deliveries} />}
      </Loaded>
      <More query={query} />
    </>
  );
  return editionId ? <Section title="Deliveries">{list}</Section> : list;
}

export function DeliveryList({ label, deliveries, open }: { label: string; deliveries: Delivery[]; open?: boolean }) {
  return (
    <List label={label}>
      {deliveries.map((delivery) => (
        <Shown key={delivery.delivery_id} delivery={delivery} open={open} />
      ))}
    </List>
  );
}

function Shown({ delivery, open }: { delivery: Delivery; open?: boolean }) {
  const { channel, status, url, problem, approval_id, approved_by, link_from, next_try_at } = delivery;
  const [settling, setSettling] = useState(false);
  const [tone, word] = STATUSES[status];
  const settle = useMay("admin") && (status === "unknown" || status === "failed") && (
    <Button onClick={() => setSettling(true)}>Settle</Button>
  );
  return (
    <Item name={venueName(channel)} marks={<Status tone={tone}>{word}</Status>} aside={settle}>
      <Facts
        facts={[
          ["To", url ? <Address url={url} /> : visible(delivery.destination)],
          ["Problem", problem && <Ticks text={visible(problem)} />],
          ["Next try", next_try_at && <Time at={next_try_at} />],
          ["Delivered", delivery.delivered_at && <Time at={delivery.delivered_at} />],
          [
            "Approval",
            approval_id && (
              <Link href={`/approvals/${approval_id}`}>
                {approved_by.length ? `By ${approved_by.join(" and ")}` : `Asked by ${delivery.requester}`}
              </Link>
            ),
          ],
          ["Settled by", delivery.settled_by],
          [
            "Edition",
            status !== "planned" && (
              <Link href={editionUrl(delivery.edition_id)}>
                <Digest of={delivery.digest} />
              </Link>
            ),
          ],
        ]}
      />
      <details className={style.fold} open={open}>
        <summary>Its content</summary>
        <div className="stack">
          {delivery.title && <strong>{visible(delivery.title)}</strong>}
          <Code text={delivery.text} wrap short />
          {link_from && <p className="muted">The link from {venueName(link_from)} follows the text.</p>}
          {delivery.files.length > 0 && <p className="muted">With {delivery.files.join(", ")}.</p>}
          {delivery.fields.length > 2 && <Code text={delivery.fields} language="json" wrap short />}
        </div>
      </details>
      {settling && <Settle delivery={delivery} onClose={() => setSettling(false)} />}
    </Item>
  );
}

function Settle({ delivery: { delivery_id, destination }, onClose }: { delivery: Delivery; onClose: () => void }) {
  const settle = useChange("SettleDelivery");
  const [outcome, setOutcome] = useState<(typeof OUTCOMES)[number][0]>("arrived");
  const send = (field: (name: string) => string) =>
    settle.mutate({ delivery_id, outcome, url: field("url") }, { onSuccess: onClose });
  const verb = outcome === "arrived" ? "Record it" : "Send it again";
  return (
    <FormDialog title="Settle this delivery" verb={verb} change={settle} send={send} onClose={onClose}>
      <p className={style.flowing}>Look at {visible(destination)}, and say what you found.</p>
      <Choices label="Outcome" value={outcome} options={OUTCOMES} onChange={setOutcome} />
      {outcome === "arrived" ? (
        <Field label="Its address" hint="Zenodo and GitHub need it, since posts link there.">
          <Input name="url" type="url" />
        </Field>
      ) : (
        <p className="muted">It is sent again if its approval still holds.</p>
      )}
    </FormDialog>
  );
}
