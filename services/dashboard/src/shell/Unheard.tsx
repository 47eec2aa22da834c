import { useLive } from "../api/live";
import { Loading, Problem } from "../ui/States";

/** Stands for what comes from the live stream, until that has opened. */
export function Unheard() {
  const lost = useLive(({ connection }) => connection === "lost");
  return lost ? <Problem error="This is not known until Terret answers." /> : <Loading />;
}
