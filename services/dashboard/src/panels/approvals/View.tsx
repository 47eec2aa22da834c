import { Route, Switch, useRoute } from "wouter";
import { useLive } from "../../api/live";
import { Badge } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { Decided } from "./History";
import { Inbox } from "./Inbox";
import { Rules } from "./Rules";

const TABS = ["decided", "rules"];

export default function View() {
  const place = useRoute("/approvals/:place")[1]?.place;
  const waiting = useLive(({ approvals }) => approvals.length);
  return (
    <Page
      title="Approvals"
      fill={!TABS.includes(place ?? "")}
      tabs={[
        ["/approvals", <>Inbox {waiting > 0 && <Badge tone="accent">{waiting}</Badge>}</>],
        ["/approvals/decided", "Decided"],
        ["/approvals/rules", "Rules"],
        ["/team/audit", "Audit log"],
      ]}
    >
      <Switch>
        <Route path="/approvals/decided" component={Decided} />
        <Route path="/approvals/rules" component={Rules} />
        <Route>
          <Inbox openId={place} />
        </Route>
      </Switch>
    </Page>
  );
}
