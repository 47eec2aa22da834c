import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { figures, useSystem } from "./system";

export default function Summary() {
  return <Loaded query={useSystem()}>{(system) => <Figures figures={figures(system)} />}</Loaded>;
}
