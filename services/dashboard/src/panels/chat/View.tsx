import { Route, Switch } from "wouter";
import { NoSuchPage } from "../../shell/Guarded";
import { Chat } from "./Chat";
import { NewChat } from "./NewChat";

export default function View() {
  return (
    <Switch>
      <Route path="/chat" component={NewChat} />
      <Route path="/chat/:id">{({ id }) => <Chat key={id} sessionId={id} />}</Route>
      <Route component={NoSuchPage} />
    </Switch>
  );
}
