import { Route, Switch, useRoute } from "wouter";
import { useLive, useWaiting } from "../../api/live";
import { useMay, useRead, useTeam } from "../../api/queries";
import { Badge } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { Attention } from "./Attention";
import { Batches } from "./Batches";
import { Decided } from "./History";
import { Inbox } from "./Inbox";
import { Rules } from "./Rules";
import { Webhook } from "./Webhook";

const TABS = ["batches", "attention", "decided", "rules", "webhook"];

export default function View() {
  const place = useRoute("/approvals/:place")[1]?.place;
  const waiting = useWaiting();
  const batches = useLive(({ interruptions }) => interruptions.length);
  const [admin, team] = [useMay("admin"), useTeam()];
  const hook = useRead("GetWebhook", {}, { enabled: admin }).data;
  const hookTab = <>Webhook {hook?.on && hook.problem && <Badge tone="bad">Failing</Badge>}</>;
  return (
    <Page
      title="Approvals"
      fill={!TABS.includes(place ?? "")}
      tabs={[
        ["/approvals", <>Inbox {waiting > 0 && <Badge tone="accent">{waiting}</Badge>}</>],
        ["/approvals/batches", <>Batches {batches > 0 && <Badge>{batches}</Badge>}</>],
        ["/approvals/decided", "Decided"],
        ["/approvals/attention", "Attention"],
        ["/approvals/rules", "Rules"],
        ...(admin && (team || hook?.on) ? [["/approvals/webhook", hookTab] as const] : []),
        ["/team/audit", "Audit log"],
      ]}
    >
      <Switch>
        <Route path="/approvals/batches" component={Batches} />
        <Route path="/approvals/attention" component={Attention} />
        <Route path="/approvals/decided" component={Decided} />
        <Route path="/approvals/rules" component={Rules} />
        <Route path="/approvals/webhook" component={Webhook} />
        <Route>
          <Inbox openId={place} />
        </Route>
      </Switch>
    </Page>
  );
}
