import { Plus } from "lucide-react";
import { useState } from "react";
import { Route, Switch } from "wouter";
import { useLive } from "../../api/live";
import { useMay } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Badge } from "../../ui/Marks";
import { Page } from "../../ui/Page";
import { AddSkills } from "./AddSkills";
import { Candidate } from "./Candidate";
import { Candidates } from "./Candidates";
import { Library } from "./Library";
import { Skill } from "./Skill";
import { TrialPage, Trials } from "./Trials";

export default function View() {
  return (
    <Switch>
      <Route path="/skills/skill/:id/:tab?">{({ id, tab }) => <Skill key={id} id={id} tab={tab ?? ""} />}</Route>
      <Route path="/skills/candidates/:id">{({ id }) => <Candidate key={id} id={id} />}</Route>
      <Route path="/skills/trials/:id">{({ id }) => <TrialPage id={id} />}</Route>
      <Route component={Lists} />
    </Switch>
  );
}

function Lists() {
  const [adding, setAdding] = useState(false);
  const waiting = useLive(({ approvals }) => approvals.filter(({ proposal }) => proposal?.kind === "skill").length);
  const add = useMay("member") && (
    <Button icon={Plus} onClick={() => setAdding(true)}>
      Add skills
    </Button>
  );
  return (
    <Page
      title="Skills"
      actions={add}
      tabs={[
        ["/skills", "Library"],
        ["/skills/candidates", <>Candidates {waiting > 0 && <Badge tone="accent">{waiting}</Badge>}</>],
        ["/skills/trials", "Trials"],
      ]}
    >
      <Switch>
        <Route path="/skills/candidates" component={Candidates} />
        <Route path="/skills/trials" component={Trials} />
        <Route component={Library} />
      </Switch>
      {adding && <AddSkills onClose={() => setAdding(false)} />}
    </Page>
  );
}
