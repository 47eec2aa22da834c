import { Page } from "../../ui/Page";

export default function View() {
  return <Page title="System">{null}</Page>;
}
