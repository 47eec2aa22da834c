import { Plus } from "lucide-react";
import { Route, Switch } from "wouter";
import { useMay } from "../../api/queries";
import { NoSuchPage } from "../../shell/Guarded";
import { LinkButton } from "../../ui/Button";
import { Badge } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { AddProvider } from "./AddProvider";
import { failingProviders, useCatalog } from "./catalog";
import { Explain } from "./Explain";
import { ModelList } from "./ModelList";
import { ModelPage } from "./ModelPage";
import { Providers } from "./Providers";
import { Scoreboard } from "./Scoreboard";
import { Spend } from "./Spend";

const TABS = [
  ["/models", "Catalog", ModelList],
  ["/models/providers", "Providers", Providers],
  ["/models/scoreboard", "Scoreboard", Scoreboard],
  ["/models/spend", "Spend", Spend],
  ["/models/route", "Explain a route", Explain],
] as const;

export default function View() {
  const admin = useMay("admin");
  const { data: catalog } = useCatalog();
  const failing = catalog ? failingProviders(catalog).length : 0;
  const add = admin && (
    <LinkButton href="/models/providers/new" icon={Plus}>
      Add a provider
    </LinkButton>
  );
  const tabs = TABS.map(([href, title, Tab]) => {
    const label = (
      <>
        {title} {Tab === Providers && failing > 0 && <Badge tone="bad">{failing} failing</Badge>}
      </>
    );
    return [href, label] as const;
  });
  return (
    <Switch>
      <Route path="/models/model" component={ModelPage} />
      <Route path="/models/providers/new" component={AddProvider} />
      {TABS.map(([href, , Tab]) => (
        <Route key={href} path={href}>
          <Page title="Models" tabs={tabs} actions={add}>
            <Tab />
          </Page>
        </Route>
      ))}
      <Route component={NoSuchPage} />
    </Switch>
  );
}
