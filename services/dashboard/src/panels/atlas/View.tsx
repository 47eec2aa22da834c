import { FlaskConical } from "lucide-react";
import { Route, Switch } from "wouter";
import { useMay } from "../../api/queries";
import { NoSuchPage } from "../../shell/Guarded";
import { LinkButton } from "../../ui/Button";
import { Page } from "../../ui/Page";
import { Deliveries } from "./Deliveries";
import { EditionPage } from "./EditionPage";
import { Editions } from "./Editions";
import { FindingPage, Findings } from "./Findings";
import { HeatMap } from "./HeatMap";
import { newProbeUrl } from "./links";
import { ModelPage } from "./ModelPage";
import { NewProbe } from "./NewProbe";
import { ProbePage, Probes } from "./Probes";
import { ProfilePage } from "./ProfilePage";
import { Routing } from "./Routing";

const TABS = [
  ["/atlas", "Traits", HeatMap],
  ["/atlas/probes", "Probes", Probes],
  ["/atlas/routing", "Routing", Routing],
  ["/atlas/findings", "Findings", Findings],
  ["/atlas/editions", "Editions", Editions],
  ["/atlas/deliveries", "Deliveries", Deliveries],
] as const;

export default function View() {
  const approver = useMay("approver");
  const tabs = TABS.filter(([, , Tab]) => approver || Tab !== Deliveries).map(
    ([href, title]) => [href, title] as const,
  );
  const probe = useMay("admin") && (
    <LinkButton href={newProbeUrl()} icon={FlaskConical}>
      Probe a model
    </LinkButton>
  );
  return (
    <Switch>
      <Route path="/atlas/model" component={ModelPage} />
      <Route path="/atlas/profiles/:id">{({ id }) => <ProfilePage key={id} id={id} />}</Route>
      <Route path="/atlas/probes/new" component={NewProbe} />
      <Route path="/atlas/probes/:id">{({ id }) => <ProbePage key={id} id={id} />}</Route>
      <Route path="/atlas/findings/:id">{({ id }) => <FindingPage key={id} id={id} />}</Route>
      <Route path="/atlas/editions/:id">{({ id }) => <EditionPage key={id} id={id} />}</Route>
      {TABS.map(([href, , Tab]) => (
        <Route key={href} path={href}>
          <Page title="Atlas" tabs={tabs} actions={probe}>
            <Tab />
          </Page>
        </Route>
      ))}
      <Route component={NoSuchPage} />
    </Switch>
  );
}
