import { Route, Switch } from "wouter";
import { NoSuchPage } from "../../shell/Guarded";
import { Page } from "../../ui/Page";
import { TerminalLogin } from "../team/TerminalLogin";
import { YourTokens } from "../team/Tokens";
import { Personal } from "./Personal";
import { Server } from "./Server";
import style from "./Settings.module.css";

const TABS = [
  ["/settings", "Browser and account"],
  ["/settings/tokens", "Tokens"],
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
      <Route path="/settings/tokens">
        <Page title="Settings" tabs={[...TABS]}>
          <div className={style.column}>
            <YourTokens />
          </div>
        </Page>
      </Route>
      <Route path="/settings/login/:code?">{({ code }) => <TerminalLogin code={code} />}</Route>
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
