import { Plus } from "lucide-react";
import { useState } from "react";
import { Route, Switch } from "wouter";
import { useMay } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Page } from "../../ui/Page";
import { AddDocuments } from "./AddDocuments";
import { useUpload } from "./adding";
import { Feeds } from "./Feeds";
import { Library } from "./Library";
import { AssessmentPage, Novelty } from "./Novelty";
import { Papers } from "./Papers";
import { ReportPage, Reports } from "./Reports";
import { DocumentPage, TextPage } from "./TextPage";

export default function View() {
  return (
    <Switch>
      <Route path="/research/reports/:id">{({ id }) => <ReportPage key={id} id={id} />}</Route>
      <Route path="/research/texts/:id">{({ id }) => <TextPage key={id} id={id} />}</Route>
      <Route path="/research/documents/:id">{({ id }) => <DocumentPage id={id} />}</Route>
      <Route path="/research/novelty/:id">{({ id }) => <AssessmentPage key={id} id={id} />}</Route>
      <Route component={Lists} />
    </Switch>
  );
}

function Lists() {
  const [adding, setAdding] = useState(false);
  const { upload } = useUpload();
  const add = useMay("member") && (
    <Button icon={upload ? undefined : Plus} onClick={() => setAdding(true)}>
      {upload ? "Show the upload" : "Add documents"}
    </Button>
  );
  return (
    <Page
      title="Research"
      actions={add}
      tabs={[
        ["/research", "Reports"],
        ["/research/library", "Library"],
        ["/research/papers", "Papers"],
        ["/research/feeds", "Feeds"],
        ["/research/novelty", "Novelty"],
      ]}
    >
      <Switch>
        <Route path="/research/library" component={Library} />
        <Route path="/research/papers" component={Papers} />
        <Route path="/research/feeds" component={Feeds} />
        <Route path="/research/novelty" component={Novelty} />
        <Route component={Reports} />
      </Switch>
      {adding && <AddDocuments onClose={() => setAdding(false)} />}
    </Page>
  );
}
