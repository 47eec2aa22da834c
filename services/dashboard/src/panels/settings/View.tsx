import { Route, Switch } from "wouter";
import { NoSuchPage } from "../../shell/Guarded";
import { Page } from "../../ui/Page";
import { Personal } from "./Personal";
import { Server } from "./Server";

const TABS = [
  ["/settings", "Browser and account"],
  ["/settings/server", "Server"],
] as const;

export default function View() {
  return (
    <Switch>
      <Route path="/settings">
        <Page title="Settings" tabs={[...TABS]}>
          <Personal />
        </Page>
      </Route>
      <Route path="/settings/server/:table?">
        {({ table }) => (
          <Page title="Settings" tabs={[...TABS]}>
            <Server table={table ?? "routing"} />
          </Page>
        )}
      </Route>
      <Route component={NoSuchPage} />
    </Switch>
  );
}
