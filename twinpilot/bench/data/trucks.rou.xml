<routes>
  <vTypeDistribution id="mixed">
    <vType id="car" probability="0.7"/>
    <vType id="truck" vClass="trailer" maxSpeed="23" probability="0.3"/>
  </vTypeDistribution>
  <route id="along" edges="road"/>
  <flow id="traffic" type="mixed" route="along" begin="0" end="1000" vehsPerHour="3300" departLane="random" departSpeed="avg"/>
</routes>
