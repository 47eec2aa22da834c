import { Route, Switch } from "wouter";
import { NoSuchPage } from "../../shell/Guarded";
import { AgentPage, Agents } from "./Agents";
import { Board } from "./Board";
import { Claims } from "./Claims";
import { ConflictPage } from "./ConflictPage";
import { ClonePage, Conflicts } from "./Conflicts";
import { Messages } from "./Messages";
import { TaskPage } from "./TaskPage";

export default function View() {
  return (
    <Switch>
      <Route path="/tasks" component={Board} />
      <Route path="/tasks/claims" component={Claims} />
      <Route path="/tasks/conflicts" component={Conflicts} />
      <Route path="/tasks/conflicts/:id">{({ id }) => <ConflictPage key={id} conflictId={id} />}</Route>
      <Route path="/tasks/clones/:id">{({ id }) => <ClonePage key={id} cloneId={id} />}</Route>
      <Route path="/tasks/messages" component={Messages} />
      <Route path="/tasks/agents" component={Agents} />
      <Route path="/tasks/agent" component={AgentPage} />
      <Route path="/tasks/:id">{({ id }) => <TaskPage key={id} taskId={id} />}</Route>
      <Route component={NoSuchPage} />
    </Switch>
  );
}
