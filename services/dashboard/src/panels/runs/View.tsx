import { useLocation } from "wouter";
import { RunList } from "./RunList";
import { RunPage } from "./RunPage";

export default function View() {
  const [runId, tab, stepId] = useLocation()[0].split("/").filter(Boolean).slice(1);
  return runId ? <RunPage key={runId} runId={runId} tab={tab} stepId={stepId} /> : <RunList />;
}
