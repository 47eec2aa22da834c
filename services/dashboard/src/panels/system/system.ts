import type { Of } from "../../api/client";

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
