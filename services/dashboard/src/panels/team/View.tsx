import type { ComponentType } from "react";
import { Route, Switch } from "wouter";
import type { Of } from "../../api/client";
import { useMay } from "../../api/queries";
import { NoSuchPage } from "../../shell/Guarded";
import { Page } from "../../ui/Page";
import { Audit } from "./Audit";
import { People } from "./People";
import { Person } from "./Person";
import { Spend } from "./Spend";

type Tab = readonly [href: string, title: string, content: ComponentType, needs: Of<"Identity">["role"]];

// biome-ignore format: one line a tab
const TABS: Tab[] = [
  ["/team", "People", People, "viewer"],
  ["/team/spend", "Spend", Spend, "viewer"],
  ["/team/audit", "Audit log", Audit, "viewer"],
];

export default function View() {
  const may = { viewer: true, member: useMay("member"), approver: useMay("approver"), admin: useMay("admin") };
  const tabs = TABS.filter(([, , , needs]) => may[needs as keyof typeof may]).map(
    ([href, title]) => [href, title] as const,
  );
  return (
    <Switch>
      {TABS.map(([href, , Content]) => (
        <Route key={href} path={href}>
          <Page title="Team" tabs={tabs}>
            <Content />
          </Page>
        </Route>
      ))}
      <Route path="/team/people/:name">{({ name }) => <Person name={name} />}</Route>
      <Route component={NoSuchPage} />
    </Switch>
  );
}
