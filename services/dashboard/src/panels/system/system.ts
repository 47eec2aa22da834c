import { useQuery } from "@tanstack/react-query";
import { call, type Of } from "../../api/client";

const PATIENCE_MS = 10_000;
const SILENT = "The gateway is slow to answer, as it is when Postgres is down. Check it on the server.";

/** Without Postgres the gateway holds a request for long, and the page would go on saying that all is well. */
export function useSystem() {
  return useQuery({
    queryKey: ["GetSystem", {}],
    queryFn: async ({ signal }) => {
      const late = AbortSignal.timeout(PATIENCE_MS);
      return call("GetSystem", {}, AbortSignal.any([signal, late])).catch((error) => {
        throw late.aborted ? new Error(SILENT) : error;
      });
    },
  });
}

export function answering({ replicas }: Of<"ServiceState">): Of<"Replica">[] {
  return replicas.filter(({ silent }) => !silent);
}

/** The services and servers that are not as they should be. What is unknown follows from one of them. */
export function faults({ services, dependencies }: Of<"SystemState">) {
  return [...services, ...dependencies].filter(({ condition }) => condition === "down" || condition === "impaired");
}

export function figures({ services, queue }: Of<"SystemState">): [string, string][] {
  const up = services.filter(({ condition }) => condition !== "down").length;
  const workers = services.flatMap(answering).filter(({ capacity }) => capacity > 0).length;
  const runs = (number: number | undefined) => number?.toLocaleString() ?? "unknown";
  return [
    ["Services up", `${up} of ${services.length}`],
    ["Workers", workers || !services.some(({ condition }) => condition === "impaired") ? `${workers}` : "unknown"],
    ["Running", runs(queue?.running)],
    ["Queued", runs(queue?.queued)],
  ];
}
